package congestion

import "time"

const (
	// A rate is measured over claimTrips round trips of sending. Hops that share a link take turns within less.
	claimTrips = 4
	claimShare = 0.55
	// A rate is forgotten after so many windows in a row that met no queue, which would have shown it again if it still held.
	claimLife = 32
	// Each loss takes lossCost off the claim, and bearableLoss of that comes back with each delivery.
	lossCost     = 1.0 / 8
	bearableLoss = 1.0 / 8
)

// A claim is the part of a long path that a window does not give up: about half of the best rate that it has lately had.
// TCP fills any queue and BBR ignores loss, so a window that yielded to both without end would starve beside them. Only
// heavy loss that lasts wears the claim down, as when the path has narrowed. Rates are in packets for each round trip.
type claim struct {
	best, nextBest float64
	clear          float64 // packets that have met no queue since nextBest began
	worn           float64

	packets float64 // of the measurement under way
	span    time.Duration
}

// note takes in a slice of sending that took so long.
func (c *claim) note(s *slice, span time.Duration, on course) {
	if s.queued > on.base+deepQueue*on.target {
		*c = claim{}
		return
	}
	c.worn = max(0, c.worn-s.packets*lossCost*bearableLoss)
	c.clear += s.packets
	if s.queued > on.target {
		c.clear, c.nextBest = 0, 0
	}
	c.packets += s.packets
	c.span += min(span, on.base) // the rest is a pause
	if c.span < claimTrips*on.base {
		return
	}
	rate := on.holds(c.packets, c.span, 0)
	c.best, c.nextBest = max(c.best, rate), max(c.nextBest, rate)
	c.packets, c.span = 0, 0
	if c.clear > claimLife*c.nextBest {
		*c = claim{best: c.nextBest}
	}
}

// lose gives the claim up for good once most of it is worn.
func (c *claim) lose() {
	c.worn += lossCost
	if c.worn > c.best*claimShare*3/4 {
		*c = claim{}
	}
}

// window is the least that has the claimed rate through a queue.
func (c *claim) window(queued time.Duration, on course) float64 {
	return on.holds(c.best*claimShare-c.worn, on.base, min(queued, on.base))
}
