package congestion

import "time"

// maxDrift is the reciprocal of how fast two clocks may run apart: 244 parts in a million.
const maxDrift = 4096

// ReverseDelay tells how much of a round trip's queueing an acknowledgement met on the reverse path. An allreduce
// fills both directions of a link, and a sender that yields to the other direction's queue only leaves its own idle.
//
// The neighbour's clock has any origin and drifts. So the offset between the clocks is estimated from two bounds:
// the reverse path's queueing is at least 0, and at most that of the whole round trip. In doubt the estimate blames
// the forward path, as a plain round trip does.
type ReverseDelay struct {
	offset uint32 // this clock less the neighbour's stamp, without a queue
	at     time.Duration
	queued time.Duration
}

// Observe takes in the stamp of an acknowledgement, whose round trip was so much longer than the shortest.
func (r *ReverseDelay) Observe(now time.Duration, stamp uint32, queued time.Duration) {
	apart := uint32(now) - stamp
	back := time.Duration(int32(apart-r.offset)) - (now-r.at)/maxDrift
	r.queued = max(0, min(back, queued))
	r.offset, r.at = apart-uint32(r.queued), now
}

// Queued is the queueing that the latest acknowledgement met.
func (r *ReverseDelay) Queued() time.Duration { return r.queued }
