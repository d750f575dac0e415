package rail

import (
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
