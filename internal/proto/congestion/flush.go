package congestion

import "time"

// FlushTimer says how long a slot waits for ranks that may have taken another path, and so may never come.
// It learns how far apart the partials of a block arrive when they all do.
type FlushTimer struct {
	least, most       time.Duration
	spread, deviation time.Duration
}

// NewFlushTimer returns a timer for a network in which queueing matters from threshold on.
func NewFlushTimer(threshold time.Duration) FlushTimer {
	return FlushTimer{least: threshold / 4, most: 2 * threshold, spread: threshold}
}

// Observe takes in the time from a block's first partial to its last.
func (f *FlushTimer) Observe(spread time.Duration) {
	spread = min(spread, f.most) // a late rank says nothing of the paths
	f.deviation += ((spread - f.spread).Abs() - f.deviation) / 64
	f.spread += (spread - f.spread) / 128
}

// Wait is the time to wait now.
func (f *FlushTimer) Wait() time.Duration { return min(max(f.spread+4*f.deviation, f.least), f.most) }
