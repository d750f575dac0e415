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

// A probeTimer expires when acknowledgements stop. The packet sent last is then repeated as a probe, each time on
// another QP: whichever copy is acknowledged, all that is still missing was sent before it. So a neighbour that is
// merely slow costs one packet.
type probeTimer struct {
	activeAt packet.Time   // of the latest transmission or progress
	timeouts int           // since the latest progress
	silence  time.Duration // their sum, which leaves out time that this process did not run
	probeDue bool
}

func (t *probeTimer) reset(now packet.Time) { *t = probeTimer{activeAt: now} }

// timeout doubles the first timeout for each in a row, up to maxBackoff.
func (t *probeTimer) timeout(first time.Duration) time.Duration {
	return max(first, min(first<<min(t.timeouts, 20), maxBackoff))
}

func (t *probeTimer) expire(now packet.Time, first time.Duration) {
	if timeout := t.timeout(first); now >= t.activeAt+timeout {
		*t = probeTimer{activeAt: now, timeouts: t.timeouts + 1, silence: t.silence + min(timeout, maxBackoff), probeDue: true}
	}
}

// What has overtaken a packet.
const (
	byNothing = iota
	byItsQP
	byItsRail
	byAnotherRail
)

// overtaken says what has overtaken a packet in flight, and when it is to be given up.
//
// A packet is lost when it is overdue and a later one on its QP has been acknowledged. It is stranded when later
// ones on other QPs have, and it is far behind them: its path is slow or dead. Both tests compare packets that were
// in flight together, so a busy receiver or a slow reverse path does not fool them.
func (o *outbound) overtaken(p *sentPacket) (by int, due packet.Time) {
	r := &o.rails[p.via.rail()]
	switch q := &r.qps[p.via.index()]; {
	case p.order < q.ackedOrder && p.at >= q.since:
		return byItsQP, p.at + r.roundTrip.Overdue()
	case p.order < r.ackedOrder:
		return byItsRail, p.at + min(r.lead, r.roundTrip.Timeout()) + patience*o.target
	case p.order < o.ackedOrder:
		return byAnotherRail, p.at + r.roundTrip.Timeout() + patience*o.target
	}
	return byNothing, packet.Never
}

func (o *outbound) findLost(now packet.Time) {
	o.overdueAt, o.firstLost = packet.Never, o.oldest
	for i := range o.sent.Len() {
		p := o.sent.At(i)
		if !p.inFlight() {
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

func (o *outbound) markLost(p *sentPacket) {
	p.lost = true
	o.lost++
	o.endFlight(p)
}

// lose marks a packet as lost, and counts that against its QP and its rail.
func (o *outbound) lose(now packet.Time, p *sentPacket, by int) {
	o.markLost(p)
	r := &o.rails[p.via.rail()]
	r.qps[p.via.index()].meter.lost++
	r.lost(now, p.at, p.fragment)
	if r.window.Lost(now, p.at) {
		if o.egress != nil {
			o.egress.window.Lost(now, p.at)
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
		if p := o.sent.At(i); p.inFlight() && p.via.rail() == rail {
			o.markLost(p)
		}
	}
	o.firstLost = o.oldest
}

// takeLost returns the oldest lost packet, of which there must be one, and counts it as sent.
func (o *outbound) takeLost(now packet.Time, via qpID) (wire.Seq, *packet.Fragment) {
	i := max(0, o.firstLost.Since(o.oldest))
	for !o.sent.At(i).lost {
		i++
	}
	o.lost--
	o.firstLost = o.oldest + wire.Seq(i)
	p := o.sent.At(i)
	moved := p.moved || p.via != via
	p.transmission = o.depart(now, via, p.fragment)
	p.lost = false
	p.again, p.moved = true, moved
	o.meter.Resent++
	return o.firstLost, p.fragment
}

// wantsProbe reports whether a probe is due. It cancels one for which nothing is in flight any more.
func (o *outbound) wantsProbe() bool {
	o.timer.probeDue = o.timer.probeDue && o.inFlight > 0
	return o.timer.probeDue
}

// takeProbe returns the packet to repeat after a timeout. It is to go on the QP of o.lastProbe.
func (o *outbound) takeProbe(now packet.Time) (seq wire.Seq, f *packet.Fragment) {
	var last *sentPacket
	for i := range o.sent.Len() {
		if p := o.sent.At(i); p.inFlight() && (last == nil || p.order > last.order) {
			last, seq = p, o.oldest+wire.Seq(i)
		}
	}
	probe := &o.lastProbe
	if o.timer.timeouts == 1 {
		*probe = last.transmission
	}
	o.blame(now, probe, lossStrikes)
	o.rails[probe.via.rail()].lost(now, probe.at, last.fragment)
	o.takeDown(now, &o.rails[probe.via.rail()])
	probe.at, probe.via = now, o.after(probe.via)
	o.rails[probe.via.rail()].tested = true
	last.again = true
	o.timer.activeAt, o.timer.probeDue = now, false
	return seq, last.fragment
}

// firstTimeout is that of the slowest rail with packets in flight.
func (o *outbound) firstTimeout() (timeout time.Duration) {
	for i := range o.rails {
		if r := &o.rails[i]; r.inFlight > 0 {
			timeout = max(timeout, r.roundTrip.Timeout()+o.ackDelay())
		}
	}
	return timeout
}

func (o *outbound) deadline() packet.Time {
	if o.inFlight == 0 {
		return min(o.overdueAt, o.pacedAt)
	}
	return min(o.overdueAt, o.pacedAt, o.timer.activeAt+o.timer.timeout(o.firstTimeout()))
}

func (o *outbound) expire(now packet.Time) {
	if now >= o.pacedAt {
		o.pacedAt = packet.Never
	}
	if now >= o.overdueAt {
		o.findLost(now)
	}
	if o.inFlight > 0 {
		o.timer.expire(now, o.firstTimeout())
	}
}
