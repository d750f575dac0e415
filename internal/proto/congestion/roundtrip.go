// Package congestion judges paths: how long a round trip takes, how much may be in flight, how loaded a path is,
// and which of several a switch's packet takes. Times are readings of the caller's monotonic clock.
package congestion

import (
	"cmp"
	"time"
)

// maxFloor bounds what answers that time nothing can make of a timeout. An outage gives such answers too.
const maxFloor = time.Second

// RoundTrip estimates a path's round-trip time. The zero value has measured none.
type RoundTrip struct {
	Target time.Duration // the queue target; 0 for the default

	smooth, deviation, latest time.Duration
	floor                     time.Duration // of the timeout, until the next measurement
}

// Observe takes in one measurement.
func (r *RoundTrip) Observe(sample time.Duration) {
	r.latest, r.floor = max(sample, 1), 0
	if r.smooth == 0 {
		r.smooth, r.deviation = r.latest, r.latest/2
		return
	}
	r.deviation += ((r.smooth - r.latest).Abs() - r.deviation) / 4
	r.smooth += (r.latest - r.smooth) / 8
}

// Expect gives a round trip that is known by other means, for as long as none has been measured.
func (r *RoundTrip) Expect(rtt time.Duration) {
	if r.smooth == 0 {
		r.floor = rtt + rtt/4
	}
}

// Unclear takes in an answer that came so long after its packet, and after a timeout had repeated that. If only such
// answers come the timeout is too short, and would prevent every measurement that could correct it.
func (r *RoundTrip) Unclear(after time.Duration) {
	r.floor = min(after+after/4, 4*r.Timeout(), maxFloor)
}

// Timeout is how long to wait for an answer when nothing else shows that it is missing.
func (r *RoundTrip) Timeout() time.Duration {
	target := cmp.Or(r.Target, MaxTarget)
	if r.smooth == 0 {
		return max(target*5/2, r.floor)
	}
	return max(r.smooth+max(4*r.deviation, target/8), r.floor)
}

// Overdue is the age at which a packet counts as lost, once a later one has been acknowledged.
func (r *RoundTrip) Overdue() time.Duration { return r.latest + r.latest/8 }

// Recent is the round trip to pace by. One slow answer does not raise it much. It is 0 if none was measured.
func (r *RoundTrip) Recent() time.Duration { return min(r.smooth, r.latest) }
