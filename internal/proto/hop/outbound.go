package hop

import (
	"math/bits"
	"time"

	"github.com/braid-collectives/braid/internal/cpu/prefetch"
	"github.com/braid-collectives/braid/internal/proto/congestion"
	"github.com/braid-collectives/braid/internal/proto/hop/ack"
	"github.com/braid-collectives/braid/internal/proto/hop/meter"
	"github.com/braid-collectives/braid/internal/proto/hop/segment"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

const (
	firstCredit = 8        // assumed until the first acknowledgement
	maxFlight   = 32 << 20 // bytes that credit is stretched to, at most
	emptyings   = 16       // of a neighbour's socket, in a queue target
)

// A transmission is the latest sending of a packet. Probes and copies do not count.
type transmission struct {
	at    packet.Time
	order uint64 // among all of the hop's
	via   qpID
	bytes uint32 // of payload; for a segment, its frame's
	train uint16 // packets in flight on its rail, with this one
	again bool   // the packet went more than once, so its acknowledgement times nothing
	moved bool   // and on more than one QP, so that tells nothing of this one
}

// A sentPacket keeps its number when it is sent again, on whichever QP, so the receiver can drop duplicates.
type sentPacket struct {
	transmission
	fragment *packet.Fragment // nil once acknowledged
	first    packet.Time
	part     segment.Part
	lost     bool // it is waiting to be sent again
	recalled bool
}

func (p *sentPacket) inFlight() bool { return p.fragment != nil && !p.lost }

// outbound is the sending half of a hop.
type outbound struct {
	port         *Port
	egress       *egress // under a policy
	rails        []rail  // empty until they are needed
	credit       int
	mostInFlight int         // packets that make maxFlight
	pacedAt      packet.Time // when a run that waits for its pace may go

	target time.Duration // see Hop.Target
	told   bool

	sent              packet.Queue[sentPacket]
	oldest            wire.Seq // the number of sent.At(0)
	inFlight, lost    int
	order, ackedOrder uint64      // of the latest transmission, and of the latest that was acknowledged
	firstLost         wire.Seq    // no packet before this one is marked lost
	overdueAt         packet.Time // when the next overtaken packet counts as lost
	timer             probeTimer
	lastProbe         transmission
	timed             bool // a round trip has been measured since the last recovery from a timeout

	ackQP         qpAddr      // it delivered lately and in good time, so acknowledgements take it
	copyAcksUntil packet.Time // until then they take every other rail too
	reverse       congestion.ReverseDelay
	meter         meter.Meter
}

func newOutbound(p *Port, first wire.Seq) outbound {
	return outbound{port: p, target: congestion.MaxTarget, credit: firstCredit, pacedAt: packet.Never, oldest: first, firstLost: first, overdueAt: packet.Never}
}

func (o *outbound) abandon() {
	for o.sent.Len() > 0 {
		o.sent.Pop().fragment.Release()
	}
	*o = newOutbound(o.port, o.oldest)
}

func (o *outbound) depart(now packet.Time, via qpID, f *packet.Fragment) transmission {
	o.order++
	o.inFlight++
	o.rails[via.rail()].inFlight++
	o.rails[via.rail()].qps[via.index()].meter.sent++
	o.timer.activeAt = now
	return transmission{at: now, order: o.order, via: via, bytes: uint32(len(f.Payload)), train: uint16(o.rails[via.rail()].inFlight)}
}

func (o *outbound) endFlight(p *sentPacket) {
	o.inFlight--
	o.rails[p.via.rail()].inFlight--
}

// stretch is how many times its credit a hop with a round trip may have in flight. What is on the wire takes no room in
// the neighbour's socket, and one that keeps up has emptied that within a small part of a queue target.
func stretch(roundTrip time.Duration) float64 {
	return max(1, float64(roundTrip)*emptyings/float64(congestion.MaxTarget))
}

// limit is the most packets that the neighbour's credit lets be in flight.
func (o *outbound) limit() int {
	if len(o.rails) == 0 {
		return o.credit
	}
	stretched := float64(o.credit) * stretch(o.rails[0].window.Base())
	return max(o.credit, min(int(stretched), o.mostInFlight))
}

// pacedWindow is a rail's window, but keeps a credit that is stretched from arriving all at once.
func (o *outbound) pacedWindow(r *rail) int {
	if limit := o.limit(); limit > o.credit {
		return min(r.window.Size(), limit)
	}
	return r.window.Size()
}

func (o *outbound) add(now packet.Time, via qpID, f *packet.Fragment, p segment.Part) wire.Seq {
	o.meter.Sent(now)
	o.sent.Push(sentPacket{transmission: o.depart(now, via, f), fragment: f, first: now, part: p})
	return o.oldest + wire.Seq(o.sent.Len()-1)
}

func (o *outbound) acknowledged(now packet.Time, a *wire.Ack) bool {
	next := a.Next.Since(o.oldest)
	if next < -ack.MaxSpan || next > o.sent.Len() || a.Count > 0 && next+int(a.Ranges[a.Count-1].End) > o.sent.Len() {
		return false
	}
	o.credit = max(1, int(a.Credit))
	o.revive(a.Heard)
	o.deliver(0, next)
	for _, r := range a.Ranges[:a.Count] {
		o.deliver(next+int(r.Start), next+int(r.End))
	}
	if a.Marked > 0 {
		o.marked(now, qpID(a.QP))
	}
	progress := false
	for i := range o.rails {
		progress = o.measure(now, &o.rails[i], a) || progress
	}
	switch {
	case progress:
		o.timer.reset(now)
		before := o.sent.Len()
		for ; o.sent.Len() > 0 && o.sent.At(0).fragment == nil; o.oldest++ {
			o.sent.Pop()
		}
		o.meter.Settled(now, before-o.sent.Len())
		o.findLost(now)
	case o.timer.timeouts > 0 && a.Count == wire.MaxAckRanges:
		// The receiver has more gaps than it can report, and the probe fell beyond them.
		o.ackedOrder = o.order + 1
		o.findLost(now)
	}
	return true
}

// deliver releases the packets from index start up to end, and notes each QP's newest for measure.
func (o *outbound) deliver(start, end int) {
	for i := max(0, start); i < end; i++ {
		if ahead := i + prefetch.Ahead; ahead < o.sent.Len() {
			prefetch.Value(o.sent.At(ahead).fragment)
		}
		p := o.sent.At(i)
		if p.fragment == nil {
			continue
		}
		if p.lost {
			o.lost--
		} else {
			o.endFlight(p)
		}
		p.fragment.Release()
		p.fragment, p.lost = nil, false
		o.meter.Delivered++
		r := &o.rails[p.via.rail()]
		r.delivered++
		if q := &r.qps[p.via.index()]; p.order > q.newest.order {
			q.newest = p.transmission
			r.touched |= 1 << p.via.index()
		}
	}
}

// measure learns from the newest packet that each of a rail's QPs has just delivered, and reports whether there was any.
func (o *outbound) measure(now packet.Time, r *rail, a *wire.Ack) bool {
	held := min(a.Delay, o.ackDelay())
	var newest transmission
	for ; r.touched != 0; r.touched &= r.touched - 1 {
		q := &r.qps[bits.TrailingZeros32(r.touched)]
		t := q.newest
		// What a probe has brought to light may have arrived long ago, and only its acknowledgement been lost.
		t.again = t.again || o.timer.timeouts > 0 && t.at < o.lastProbe.at
		q.newest = transmission{}
		if t.at >= q.since && !t.moved {
			q.ackedOrder = max(q.ackedOrder, t.order)
			if !t.again {
				q.delivered(now, now-t.at-held-r.window.Base())
			}
		}
		if t.order > newest.order {
			newest = t
		}
	}
	if newest.order == 0 {
		return false
	}
	rtt, packets := max(0, now-newest.at-held), r.delivered
	r.delivered = 0
	if newest.again && o.timer.timeouts > 0 {
		if !o.timed {
			r.roundTrip.Unclear(rtt)
		}
		o.timed = false
	}
	if !newest.again {
		o.timed = true
		r.roundTrip.Observe(rtt)
		r.mtu.Delivered(int(newest.bytes))
		if r.window.Base() > 0 {
			o.reverse.Observe(now, a.Stamp, rtt-r.window.Base())
		}
		forward := rtt - o.reverse.Queued()
		o.meter.Observe(now, now-newest.at, forward)
		r.window.Delivered(now, newest.at, forward, packets)
		if newest.bytes > probeSize {
			r.spacing.observe(now, newest.at, forward-r.window.Base(), int(newest.train))
			r.drain.Observe(packets, newest.at, newest.at+forward-r.window.Floor())
			r.pipe.Observe(int(newest.train), forward-r.window.Floor())
		}
		if o.egress != nil {
			o.egress.window.Delivered(now, newest.at, forward, packets)
			o.egress.shallow.Delivered(now, packets)
		}
		r.testPause = 0
		if newest.order > o.ackedOrder && newest.at >= r.qps[newest.via.index()].since && !o.outpaced(now, r) {
			o.ackQP = o.addrOf(newest.via)
		}
	}
	if !newest.moved {
		r.load.Queued(now, rtt-o.reverse.Queued()-r.window.Base())
		if newest.order > r.ackedOrder {
			r.ackedOrder, r.lead = newest.order, now-newest.at
		}
	}
	o.ackedOrder = max(o.ackedOrder, newest.order)
	return true
}

// marked answers a router's congestion mark on a QP like a loss, but sends nothing again.
func (o *outbound) marked(now packet.Time, on qpID) {
	if on.rail() >= len(o.rails) || on.index() >= o.port.qps {
		return
	}
	r := &o.rails[on.rail()]
	q := &r.qps[on.index()]
	o.port.Marked++
	q.load.Penalize(now)
	if q.newest.order > 0 && r.window.Congested(now, q.newest.at) {
		r.load.Penalize(now)
	}
}
