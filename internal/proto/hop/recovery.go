package hop

import (
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

const (
	maxBackoff   = 200 * time.Millisecond
	stalledAfter = 6 * maxBackoff
	// patience is how many queue targets a packet may fall behind those on other QPs.
	patience = 2
)

// recovery finds the packets that are to be sent again.
//
// A packet is lost when it is overdue and a later one on its QP has been acknowledged. It is stranded when
// later ones on other QPs have, and it is far behind them: its path is slow or dead. Both tests compare
// packets that were on their way together, so a busy receiver or a slow way back does not fool them.
//
// When acknowledgements stop, the packet sent last is repeated as a probe, each time by another route:
// whichever copy is then acknowledged, all that is still missing was sent before it. So a neighbour that is
// merely slow costs one packet.
type recovery struct {
	firstLost  wire.Seq    // no packet before this one is marked lost
	overdueAt  packet.Time // when the next suspected packet counts as lost
	activeAt   packet.Time // of the latest transmission or progress
	timeouts   int
	silence    time.Duration // the sum of those timeouts, which leaves out time that this process did not run
	probe      bool          // one is to be sent
	doubtUntil packet.Time   // acknowledgements take every rail
	probed     transmission  // the latest
}

// What has overtaken a packet.
const (
	byNothing = iota
	byItsQP
	byItsRail
	byAnotherRail
)

// overtaken says what has overtaken a packet in flight, and when it is to be given up.
func (o *outbound) overtaken(p *sentPacket) (by int, due packet.Time) {
	r := &o.rails[p.route.rail()]
	switch q := &r.qps[p.route.qp()]; {
	case p.order < q.ackedOrder && p.at >= q.since:
		return byItsQP, p.at + r.roundTrip.Overdue()
	case p.order < r.ackedOrder:
		return byItsRail, p.at + min(r.lead, r.roundTrip.Timeout()) + patience*o.port.target
	case p.order < o.ackedOrder:
		return byAnotherRail, p.at + r.roundTrip.Timeout() + patience*o.port.target
	}
	return byNothing, packet.Never
}

func (o *outbound) findLost(now packet.Time) {
	o.overdueAt, o.firstLost = packet.Never, o.oldest
	for i := range o.sent.Len() {
		p := o.sent.At(i)
		if p.fragment == nil || p.lost {
			continue
		}
		switch by, due := o.overtaken(p); {
		case by == byNothing && !p.again:
			return // all further packets were first sent later still
		case now < due:
			o.overdueAt = min(o.overdueAt, due)
		default:
			o.lose(now, p, by)
		}
	}
}

func (o *outbound) lose(now packet.Time, p *sentPacket, by int) {
	p.lost = true
	o.lost++
	o.settle(p)
	r := &o.rails[p.route.rail()]
	r.qps[p.route.qp()].meter.lost++
	r.lost(now, p.at, p.fragment)
	if r.window.Congested(now, p.at) {
		if o.egress != nil {
			o.egress.window.Congested(now, p.at)
		}
		r.load.Penalize(now)
	}
	if by == byItsQP {
		o.blame(now, &p.transmission, lossStrikes)
		return
	}
	o.blame(now, &p.transmission, strikeLimit)
	if by == byAnotherRail {
		r.spacing.stranded(now, p.at, int(p.train))
		o.takeDown(now, r)
	}
}

// giveUpRail counts all that is in flight on a rail as lost, but not as a sign of congestion.
func (o *outbound) giveUpRail(rail int) {
	for i := range o.sent.Len() {
		if p := o.sent.At(i); p.fragment != nil && !p.lost && p.route.rail() == rail {
			p.lost = true
			o.lost++
			o.settle(p)
		}
	}
	o.firstLost = o.oldest
}

// heardFrom ends a silence.
func (o *outbound) heardFrom(now packet.Time) {
	o.activeAt = now
	o.timeouts, o.silence = 0, 0
	o.probe = false
}

// takeLost returns the oldest lost packet, if there is one, and counts it as sent.
func (o *outbound) takeLost(now packet.Time, via route) (wire.Seq, *packet.Fragment) {
	if o.lost == 0 {
		return 0, nil
	}
	i := max(0, o.firstLost.Since(o.oldest))
	for !o.sent.At(i).lost {
		i++
	}
	o.lost, o.firstLost = o.lost-1, o.oldest+wire.Seq(i)
	p := o.sent.At(i)
	moved := p.moved || p.route != via
	p.transmission, p.lost = o.depart(now, via, p.fragment), false
	p.again, p.moved = true, moved
	o.meter.total.Resent++
	return o.firstLost, p.fragment
}

// takeProbe returns the packet to repeat after a timeout, if there has been one. It goes by o.probed.route.
func (o *outbound) takeProbe(now packet.Time) (seq wire.Seq, f *packet.Fragment) {
	if !o.probe {
		return 0, nil
	}
	o.probe = false
	var last *sentPacket
	for i := range o.sent.Len() {
		if p := o.sent.At(i); p.fragment != nil && !p.lost && (last == nil || p.order > last.order) {
			last, seq = p, o.oldest+wire.Seq(i)
		}
	}
	if last == nil {
		return 0, nil
	}
	if o.timeouts == 1 {
		o.probed = last.transmission
	}
	o.blame(now, &o.probed, lossStrikes)
	o.rails[o.probed.route.rail()].lost(now, o.probed.at, last.fragment)
	o.takeDown(now, &o.rails[o.probed.route.rail()])
	o.probed.at, o.probed.route = now, o.after(o.probed.route)
	o.rails[o.probed.route.rail()].tested = true
	last.again, o.activeAt = true, now
	return seq, last.fragment
}

func (o *outbound) timeoutAt() packet.Time {
	if o.inFlight == 0 {
		return packet.Never
	}
	return o.activeAt + o.timeout()
}

func (o *outbound) timeout() (timeout time.Duration) {
	for i := range o.rails {
		if r := &o.rails[i]; r.inFlight > 0 {
			timeout = max(timeout, r.roundTrip.Timeout()+o.port.ackDelay)
		}
	}
	return max(timeout, min(timeout<<min(o.timeouts, 20), maxBackoff))
}

func (o *outbound) deadline() packet.Time { return min(o.overdueAt, o.timeoutAt(), o.pacedAt) }

func (o *outbound) expire(now packet.Time) {
	if now >= o.pacedAt {
		o.pacedAt = packet.Never
	}
	if now >= o.overdueAt {
		o.findLost(now)
	}
	if now >= o.timeoutAt() {
		o.silence += min(o.timeout(), maxBackoff)
		o.timeouts++
		o.probe, o.activeAt = true, now
	}
}
