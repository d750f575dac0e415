package hop

import (
	"math"
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
)

const (
	// minTrain is the fewest packets in flight whose round trip says more of a rail's rate than of its latency.
	minTrain = 4
	// A rail that was left for being slow seems twice as quick after each half-life, until it is tried again. Each
	// time that it then holds packets up, its half-life grows fourfold.
	firstHalfLife = 128 * time.Millisecond
	maxSetbacks   = 4
)

// spacing estimates how much later each further packet on a rail arrives: the inverse of the rate that the hop gets.
type spacing struct {
	each       time.Duration // 0 until it is measured
	measuredAt packet.Time
	setbacks   int
	setbackAt  packet.Time
}

// observe takes in how long the last of so many packets in flight was queued. Good news counts for less than bad, and
// only once in each round trip, since a shaper lets a burst through at full speed.
func (s *spacing) observe(now, sent packet.Time, queued time.Duration, train int) {
	if train < minTrain {
		return
	}
	sample, old := max(1, queued/time.Duration(train)), s.at(now)
	switch {
	case old == 0:
		s.each = sample
	case sample > old:
		s.each = old + (sample-old)/2
	case sent < s.measuredAt:
		return
	default:
		s.each = old - (old-sample)/8
	}
	s.measuredAt = now
}

// stranded takes in a packet that other rails have left so far behind that it is sent again.
func (s *spacing) stranded(now, sent packet.Time, train int) {
	s.each = max(s.at(now), (now-sent)/time.Duration(max(1, train)))
	s.measuredAt = now
	s.setBack(now, sent)
}

// setBack counts that the rail has held up a packet which was sent at the given time, once for each flight.
func (s *spacing) setBack(now, sent packet.Time) {
	if sent < s.setbackAt {
		return
	}
	if now-s.setbackAt > 16*s.halfLife() {
		s.setbacks = 0
	}
	s.setbacks, s.setbackAt = min(s.setbacks+1, maxSetbacks), now
}

// forget makes the rail one that is not measured, and may be tried.
func (s *spacing) forget() { s.each = 0 }

func (s *spacing) halfLife() time.Duration { return firstHalfLife << (2 * s.setbacks) }

func (s *spacing) at(now packet.Time) time.Duration {
	if s.each == 0 {
		return 0
	}
	return max(1, s.each>>min((now-s.measuredAt)/s.halfLife(), 63))
}

// finish is how long a rail would take to deliver n more packets; packet.Never if that is not known.
func (r *rail) finish(now packet.Time, n int) time.Duration {
	each := r.spacing.at(now)
	if each == 0 {
		return packet.Never
	}
	return r.window.Base() + each*time.Duration(r.inFlight+n)
}

// outpaced reports whether another rail is known to be several times as fast.
func (o *outbound) outpaced(now packet.Time, r *rail) bool {
	for i := range o.rails {
		if each := o.rails[i].spacing.at(now); !o.rails[i].down && each > 0 && 4*each < r.spacing.at(now) {
			return true
		}
	}
	return false
}

// reinject sends again what a slow rail is still carrying, if another rail has nothing better to do and would be
// far quicker about it.
func (h *Hop) reinject(now packet.Time) {
	o := &h.out
	if len(o.rails) < 2 || h.backlog.Len() > 0 || o.lost > 0 {
		return
	}
	for i := range o.rails {
		slow := &o.rails[i]
		if slow.inFlight > 0 && o.outpaced(now, slow) && slow.finish(now, 0) > 2*o.soonest(now, slow.inFlight) {
			slow.spacing.setBack(now, now)
			o.giveUpRail(i)
		}
	}
}

// soonest is how long the best rail alone would take to deliver n more packets.
func (o *outbound) soonest(now packet.Time, n int) time.Duration {
	soonest := packet.Never
	for i := range o.rails {
		if r := &o.rails[i]; !r.down {
			soonest = min(soonest, r.finish(now, n))
		}
	}
	return soonest
}

// allotment is how many packets a rail may take, of a backlog that the best rail alone would deliver in the given time.
// Estimates are rough, so a rail that could add little leaves a margin.
func (o *outbound) allotment(now packet.Time, r *rail, backlog int, alone time.Duration) int {
	if r.finish(now, backlog) > alone && o.outpaced(now, r) {
		alone /= 2
	}
	each := r.spacing.at(now)
	if each == 0 || alone == packet.Never {
		return math.MaxInt // a rail that is not measured may try
	}
	return int((alone-r.window.Base())/each) - r.inFlight
}
