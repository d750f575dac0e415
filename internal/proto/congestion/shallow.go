package congestion

import "time"

const (
	shallowQueue = MaxTarget / 8
	rateSpan     = 8 * MaxTarget // over which a rate is measured, so that a shaper's burst counts for little
	leastShallow = 2 * minWindow // packets: two runs that are worth their acknowledgements
)

// Shallow bounds the packets in flight so that a path's queue is at most shallowQueue, for traffic that must not wait in
// it. A Window cannot aim so low where the hosts' own jitter is greater. So Shallow goes by the rate at which packets
// are delivered. While that leaves the path idle, the rate and the bound raise each other. The zero value is ready.
type Shallow struct {
	rate    float64 // packets a nanosecond
	since   time.Duration
	packets int
	full    bool
}

// Filled notes that the bound kept a packet waiting.
func (s *Shallow) Filled() { s.full = true }

// Delivered notes so many packets. The rate falls only while the bound is felt, since a sender may have had little to send.
func (s *Shallow) Delivered(now time.Duration, packets int) {
	s.packets += packets
	span := now - s.since
	if span < rateSpan {
		return
	}
	if rate := float64(s.packets) / float64(span); rate > s.rate {
		s.rate = rate
	} else if s.full && span < 2*rateSpan {
		s.rate += (rate - s.rate) / 4
	}
	s.since, s.packets, s.full = now, 0, false
}

// Size is the bound for the path that a Window has measured. Of a queue that others keep it allows as much again, as
// the Window does: that one cannot be avoided.
func (s *Shallow) Size(w *Window) int {
	return max(leastShallow, int(s.rate*float64(w.base+w.base/4+2*w.foreign+shallowQueue)))
}
