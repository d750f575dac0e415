package congestion

import "time"

// Echo measures the queueing on a path by small probes, while it carries no data that would show it.
// So a path that others keep full is not tried again and again with packets that a job is waiting for.
type Echo struct {
	base, delay, until time.Duration
}

// Observe takes in a probe's round trip, which is to count for the given time.
func (e *Echo) Observe(now, rtt, life time.Duration) {
	if e.until == 0 || rtt < e.base {
		e.base = rtt
	}
	e.base += (rtt - e.base) / 4096 // a path that has grown longer is learnt in minutes
	e.delay, e.until = rtt-e.base, now+life
}

// Base is the shortest round trip, more or less; 0 if none was measured.
func (e *Echo) Base() time.Duration { return e.base }

// Delay is the queueing that the latest probe met, or 0 if that is too long ago.
func (e *Echo) Delay(now time.Duration) time.Duration {
	if now >= e.until {
		return 0
	}
	return e.delay
}
