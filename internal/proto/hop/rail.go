package hop

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"github.com/braid-collectives/braid/internal/proto/congestion"
	"github.com/braid-collectives/braid/internal/proto/hop/ack"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/pmtu"
	"github.com/braid-collectives/braid/wire"
)

// In a wideWindow the packets that the receiver has yet to count are too few to hold the sender up.
const wideWindow = 4 * ack.Every

// railSpread is how many queue targets slower than the best a rail may be, and still be used.
const railSpread = 2

// A rail is one of the neighbour's addresses. Its QPs share one window, so that more of them claim no more
// of a link.
type rail struct {
	qps        []qp
	current    int // the QP whose turn it is
	quota      int // full packets that are left of its turn
	turns      int // that make up a window
	lastSource uint8
	search     sourceSearch

	inFlight   int
	ackedOrder uint64
	lead       time.Duration // the round trip of the packet with that order
	delivered  int           // packets that measure has yet to take
	touched    uint32        // the QPs that have a newest, as a mask

	window    congestion.Window
	pacer     congestion.Pacer
	roundTrip congestion.RoundTrip
	load      congestion.Load
	spacing   spacing
	pipe      congestion.Pipe
	drain     congestion.Drain
	mtu       pmtu.Path

	// A rail that is down carries only copies of packets, ever more rarely, until one is heard.
	down, tested bool
	testAt       packet.Time
	testPause    time.Duration
}

// newRail begins the QPs to each shard at ports of their own, since a receiver may join the datagrams of one port
// into a batch, and a batch goes to one shard.
func newRail(p *Port, shard uint8) rail {
	source := func(qp int) uint8 { return uint8((int(shard)*p.qps + qp) % p.sources) }
	r := rail{
		qps: make([]qp, p.qps), quota: firstCredit, turns: 2, lastSource: source(p.qps - 1),
	}
	for i := range r.qps {
		r.qps[i] = qp{source: source(i)}
		if p.wary {
			r.qps[i].source, r.qps[i].closed = 0, i > 0
		}
	}
	if p.wary { // with all QPs in flight at once, limits on each flow add up
		r.turns *= p.qps
	}
	return r
}

// AddRail lets the hop use a further address of the neighbour, which must have proved that it receives.
// An address that the hop has already is ignored, as are those beyond wire.MaxRails.
func (h *Hop) AddRail(path packet.Path) {
	if path != h.Path && !slices.Contains(h.further, path) && h.Rails() < wire.MaxRails {
		h.further = append(h.further, path)
	}
}

// Rails is the number of the neighbour's addresses that the hop has.
func (h *Hop) Rails() int { return 1 + len(h.further) }

// Paths lists them, for a control packet that is to arrive if any rail works. A rail whose main port is in doubt
// is listed again with another.
func (h *Hop) Paths() iter.Seq[packet.Path] {
	return func(yield func(packet.Path) bool) {
		for i := range h.Rails() {
			path := h.railPath(i)
			if !yield(path) {
				return
			}
			path.Source = h.spare(i)
			if path.Source != 0 && !yield(path) {
				return
			}
		}
	}
}

func (h *Hop) railPath(i int) packet.Path {
	if i == 0 {
		return h.Path
	}
	return h.further[i-1]
}

func (o *outbound) addrOf(id qpID) qpAddr {
	return qpAddr{uint8(id.rail()), o.rails[id.rail()].qps[id.index()].source}
}

// nextAckQP returns the QP to try when acknowledgements do not get through. It goes through all source ports, since a
// hop that only acknowledges never replaces its QPs. It leaves out slow rails, which would hold up the others, and
// under a wary Port the ports that are not proven.
func (o *outbound) nextAckQP(now packet.Time) qpAddr {
	for a := o.ackQP; ; {
		a.rail++
		if int(a.rail) == len(o.rails) {
			a = qpAddr{0, uint8((int(a.source) + 1) % o.port.sources)}
		}
		r := &o.rails[a.rail]
		if (!o.port.wary || (r.search.proven|1)&(1<<a.source) != 0) && !o.outpaced(now, r) {
			return a
		}
	}
}

func (h *Hop) pathFrom(a qpAddr) packet.Path {
	path := h.railPath(int(a.rail))
	path.Source, path.Class = a.source, h.port.Marks[h.level]
	if h.MainPortOnly {
		path.Source = 0
	}
	return path
}

func (h *Hop) pathOf(id qpID) packet.Path { return h.pathFrom(h.out.addrOf(id)) }

// initRails makes the state of any rail that has none. It waits for first use, since most hops of a large job have none.
func (h *Hop) initRails() {
	for len(h.out.rails) < h.Rails() {
		r := newRail(h.port, h.Self.Shard)
		r.mtu = pmtu.NewPath(wire.MinDatagram)
		if len(h.out.rails) == 0 {
			r.mtu = pmtu.NewPath(cmp.Or(h.firstMTU, wire.MaxDatagram))
		}
		r.roundTrip.Expect(h.expected)
		h.port.recollection.restore(h.railPath(len(h.out.rails)).Remote, &r)
		r.window.Downlink = h.Downlink
		r.setTarget(h.out.target)
		h.out.rails = append(h.out.rails, r)
	}
}

// after is the QP to try when one has failed: the next rail, and after the last of them the next QP.
func (o *outbound) after(id qpID) qpID {
	for closed := true; closed; closed = o.rails[id.rail()].qps[id.index()].closed {
		if id.rail()+1 < len(o.rails) {
			id = newQPID(id.rail()+1, id.index())
		} else {
			id = newQPID(0, (id.index()+1)%o.port.qps)
		}
	}
	return id
}

// lost notes the loss of a packet that was sent at the given time, if its length could be the cause.
func (r *rail) lost(now, sent packet.Time, f *packet.Fragment) {
	if len(f.Payload) > probeSize {
		r.mtu.Lost(now, sent, len(f.Payload))
	}
}

func (r *rail) delay(now packet.Time) time.Duration {
	return r.window.Base() + r.load.Queue(now) + r.load.Penalty(now)
}

// A grant lets n packets go on a rail. With ackNow the last asks to be acknowledged at once.
type grant struct {
	rail, n int
	ackNow  bool
}

// allow grants a run of the ready packets on the quickest rail that has room for one. A rail gets only what it
// would deliver before the best rail alone had delivered them all, so a slow one is never what an operation waits for.
func (o *outbound) allow(now packet.Time, ready, run int) (g grant) {
	if len(o.rails) == 1 {
		return o.allowOn(now, 0, ready, run)
	}
	alone := o.soonest(now, ready)
	var allotted [wire.MaxRails]int
	best := packet.Never
	for i := range o.rails {
		r := &o.rails[i]
		if n := min(run, o.allotment(now, r, ready, alone)); !r.down && n >= min(ready, run, minTrain) {
			allotted[i] = n
			best = min(best, r.delay(now))
		}
	}
	limit := best + railSpread*o.target
	for i := range o.rails {
		if r := &o.rails[i]; allotted[i] > 0 && r.delay(now) < limit {
			if offer := o.allowOn(now, i, ready, allotted[i]); offer.n > 0 {
				g, limit = offer, r.delay(now)
			}
		}
	}
	return g
}

// allowOn waits for room for a long run rather than grant a short one.
func (o *outbound) allowOn(now packet.Time, i, ready, run int) grant {
	r := &o.rails[i]
	window, limit := r.window.Size(), o.limit()
	run = min(run, r.window.Run())
	room := min(window-r.inFlight, limit-o.inFlight)
	if window-r.inFlight < ready && window < limit {
		r.window.Filled()
	}
	if room < min(ready, run, (min(window, limit)+1)/2) {
		return grant{}
	}
	if at := r.pacer.ReadyAt(); now < at {
		o.pacedAt = min(o.pacedAt, at)
		return grant{}
	}
	n := min(ready, run, room)
	filling := 2*(r.inFlight+n) > window || 2*(o.inFlight+n) > limit
	// Acknowledgements take the link from data, and the receiver's own count serves a wide window that is fed in short
	// runs, as those to a rank and of a punctual hop are. An egress may keep to a narrower one.
	trickle := (r.window.Downlink || o.target < congestion.MaxTarget) && o.egress == nil && n < ack.Every && min(window, limit) >= wideWindow
	return grant{i, n, filling && !trickle}
}

// takeDown stops using a rail, unless it is the last.
func (o *outbound) takeDown(now packet.Time, r *rail) {
	up := 0
	for i := range o.rails {
		if !o.rails[i].down {
			up++
		}
	}
	if !r.down && up > 1 {
		r.down, r.tested = true, false
		r.testLater(now)
	}
}

func (r *rail) testLater(now packet.Time) {
	r.testPause = min(max(2*r.testPause, r.load.Target), maxBackoff)
	r.testAt = now + r.testPause
}

// dueTest returns a QP on a rail that is down, if it is time to send a copy of a packet there.
func (o *outbound) dueTest(now packet.Time) (qpID, bool) {
	for i := range o.rails {
		if r := &o.rails[i]; r.down && now >= r.testAt {
			r.tested = true
			r.advance()
			r.testLater(now)
			return newQPID(i, r.current), true
		}
	}
	return 0, false
}

// revive takes back the tested rails on which the neighbour has heard something.
func (o *outbound) revive(rails uint8) {
	for i := range o.rails {
		if r := &o.rails[i]; r.tested && rails&(1<<i) != 0 {
			r.down, r.tested = false, false
			if r.testPause == maxBackoff { // it was dead, and not slow
				r.spacing.forget()
			}
		}
	}
}
