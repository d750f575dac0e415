// Package rail knows the paths to one neighbour, and chooses among them.
//
// A rail is one of the neighbour's addresses, and a QP is a rail and a source port, which routers hash onto one path. The
// package is told of each transmission and its fate. It keeps no packets and sends nothing.
package rail

import (
	"math/bits"
	"time"

	"github.com/braid-collectives/braid/internal/proto/congestion"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/pmtu"
)

const (
	// MaxBackoff is the longest pause between attempts on a path that does not answer.
	MaxBackoff = 200 * time.Millisecond
	// ProbeSize is the payload beyond which a path may drop a packet for its length, and yet carry probes.
	ProbeSize = 256
	// patience is how many queue targets a packet may fall behind those on other QPs.
	patience = 2
)

// A Transmission is the latest sending of a packet. Probes and copies do not count.
type Transmission struct {
	At    packet.Time
	Order uint64 // among all of the hop's, from 1
	Via   QP
	Bytes uint32 // of payload; for a segment, its frame's
	Train uint16 // packets in flight on its rail, with this one
	Again bool   // the packet went more than once, so its acknowledgement times nothing
	Moved bool   // and on more than one QP, so that tells nothing of this one
}

// A Rail is one of the neighbour's addresses. Its QPs share one window, so that more of them claim no more
// of a link.
type Rail struct {
	QPs QPs
	MTU pmtu.Path

	index      int
	inFlight   int
	ackedOrder uint64
	ackedTook  time.Duration // the round trip of the packet with that order
	acked      int           // packets since TakeAcked
	touched    uint32        // the QPs that have a newest, as a mask

	window    congestion.Window
	pacer     congestion.Pacer
	roundTrip congestion.RoundTrip
	load      congestion.Load
	spacing   spacing
	pipe      congestion.Pipe
	drain     congestion.Drain

	// A rail that is down carries only copies of packets, ever more rarely, until one is heard.
	down, tested bool
	testAt       packet.Time
	testPause    time.Duration
}

func (r *Rail) target() time.Duration { return r.QPs.target }

func (r *Rail) setTarget(target time.Duration) {
	r.window.Target, r.roundTrip.Target, r.load.Target = target, target, target
	r.pacer.Slack = target / 8
	r.QPs.setTarget(target)
}

// NextQP chooses the QP for a run. Static ones take turns whatever their load.
func (r *Rail) NextQP(now packet.Time, static bool) QP {
	return newQP(r.index, r.QPs.next(now, r.window.Size(), static))
}

// CurrentQP is the one whose turn it is.
func (r *Rail) CurrentQP() QP { return newQP(r.index, r.QPs.current) }

// Sent counts a packet as in flight, and returns how many are.
func (r *Rail) Sent(via QP) (train uint16) {
	r.inFlight++
	r.QPs.all[via.index()].counts.sent++
	return uint16(r.inFlight)
}

// EndFlight follows when the packet is acknowledged or given up.
func (r *Rail) EndFlight() { r.inFlight-- }

// EndRun follows a run of n packets, and paces the next at no more than most packets in a round trip. Lone small packets
// use up no turn: they stay on one QP, and so in one system call.
func (r *Rail) EndRun(now packet.Time, n int, small bool, most int) {
	if !small || n > 1 {
		r.QPs.quota -= n
	}
	r.pacer.CatchUp = 0
	if r.window.Long() {
		r.pacer.CatchUp = r.target() / 4
	}
	r.pacer.Sent(now, n, min(r.window.Size(), most), r.window.Spread(r.roundTrip.Recent()))
}

// Acked notes a packet that an acknowledgement covers, for TakeAcked.
func (r *Rail) Acked(t *Transmission) {
	r.acked++
	if q := &r.QPs.all[t.Via.index()]; t.Order > q.newest.Order {
		q.newest = *t
		r.touched |= 1 << t.Via.index()
	}
}

// TakeAcked has each QP learn from the newest of its packets in an acknowledgement, which the neighbour held back for a time.
// It returns the newest of all, and how many there were. Those sent before timedFrom count as sent Again.
func (r *Rail) TakeAcked(now packet.Time, held time.Duration, timedFrom packet.Time) (newest Transmission, packets int) {
	for ; r.touched != 0; r.touched &= r.touched - 1 {
		q := &r.QPs.all[bits.TrailingZeros32(r.touched)]
		t := q.newest
		t.Again = t.Again || t.At < timedFrom
		q.newest = Transmission{}
		if t.At >= q.since && !t.Moved {
			q.ackedOrder = max(q.ackedOrder, t.Order)
			if !t.Again {
				q.delivered(now, now-t.At-held-r.window.Base())
			}
		}
		if t.Order > newest.Order {
			newest = t
		}
	}
	packets, r.acked = r.acked, 0
	return newest, packets
}

// Unclear takes in a round trip that may be that of an earlier copy of its packet.
func (r *Rail) Unclear(rtt time.Duration) { r.roundTrip.Unclear(rtt) }

// observe takes in the round trip of the newest of so many packets. Forward is that less queueing on the reverse path.
func (r *Rail) observe(now packet.Time, newest *Transmission, packets int, rtt, forward time.Duration) {
	r.roundTrip.Observe(rtt)
	r.MTU.Delivered(int(newest.Bytes))
	r.window.Delivered(now, newest.At, forward, packets)
	if newest.Bytes > ProbeSize {
		r.spacing.observe(now, newest.At, forward-r.window.Base(), int(newest.Train))
		r.drain.Observe(packets, newest.At, newest.At+forward-r.window.Floor())
		r.pipe.Observe(int(newest.Train), forward-r.window.Floor())
	}
	r.testPause = 0
}

// An Overtaker is what has overtaken a packet.
type Overtaker int

// A later packet was acknowledged on none, on the same QP, on another of the same rail, or on another rail.
const (
	Nothing Overtaker = iota
	sameQP
	sameRail
	otherRail
)

// Overtaken says what has overtaken a packet in flight, and when it is to be given up. It is given the latest Order that
// any rail has had acknowledged.
//
// A packet is lost when it is overdue and a later one on its QP has been acknowledged. It is stranded when later
// ones on other QPs have, and it is far behind them: its path is slow or dead. Both tests compare packets that were
// in flight together, so a busy receiver or a slow reverse path does not fool them.
func (r *Rail) Overtaken(t *Transmission, ackedOrder uint64) (by Overtaker, due packet.Time) {
	switch q := &r.QPs.all[t.Via.index()]; {
	case t.Order < q.ackedOrder && t.At >= q.since:
		return sameQP, t.At + r.roundTrip.Overdue()
	case t.Order < r.ackedOrder:
		return sameRail, t.At + min(r.ackedTook, r.roundTrip.Timeout()) + patience*r.target()
	case t.Order < ackedOrder:
		return otherRail, t.At + r.roundTrip.Timeout() + patience*r.target()
	}
	return Nothing, packet.Never
}

// SuspectMTU notes the loss of a payload that was sent at the given time, if its length could be the cause.
func (r *Rail) SuspectMTU(now, sent packet.Time, payload int) {
	if payload > ProbeSize {
		r.MTU.Lost(now, sent, payload)
	}
}

// MTUProbes returns the lengths of the probes that are due, if datagrams are to have the given size.
func (r *Rail) MTUProbes(now packet.Time, datagram int) (round uint8, lengths []int) {
	return r.MTU.Probes(now, datagram, r.roundTrip.Timeout())
}

func (r *Rail) delay(now packet.Time) time.Duration {
	return r.window.Base() + r.load.Queue(now) + r.load.Penalty(now)
}

// finish is how long the rail would take to deliver n more packets; packet.Never if that is not known.
func (r *Rail) finish(now packet.Time, n int) time.Duration {
	each := r.spacing.at(now)
	if each == 0 {
		return packet.Never
	}
	return r.window.Base() + each*time.Duration(r.inFlight+n)
}

func (r *Rail) testLater(now packet.Time) {
	r.testPause = min(max(2*r.testPause, r.target()), MaxBackoff)
	r.testAt = now + r.testPause
}
