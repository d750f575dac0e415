package congestion

import "time"

// pipeMemory is how many samples a Pipe averages over.
const pipeMemory = 16

// A Pipe estimates how many packets in flight keep a path busy without a queue. It takes the queueing that trains of
// packets have met for the time that the path needed to carry them. That errs on the high side, and the more so the
// shorter the queue is beside the round trip, so a sender that keeps to it does not leave the path idle.
type Pipe struct {
	packets, queued float64 // sums, in which older samples fade
}

// Observe takes in how long the last of so many packets in flight was queued.
func (p *Pipe) Observe(train int, queued time.Duration) {
	p.packets += float64(train) - p.packets/pipeMemory
	p.queued += float64(max(0, queued)) - p.queued/pipeMemory
}

// Size is for a path with the given round trip. It is at most limit, which it also is until a queue has been seen.
func (p *Pipe) Size(roundTrip time.Duration, limit int) int {
	if p.queued == 0 {
		return limit
	}
	return int(min(p.packets*float64(roundTrip)/p.queued, float64(limit)))
}
