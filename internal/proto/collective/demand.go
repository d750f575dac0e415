package collective

import (
	"time"

	"github.com/braid-collectives/braid/internal/proto/congestion"
	"github.com/braid-collectives/braid/internal/proto/packet"
)

const (
	// maxScale is how often the window may double, which caps the memory of a group.
	maxScale = 4
	// A window lasts for so many round trips: one or two for a stripe, and the rest for its losses to be mended.
	windowTrips = 4
	// leastSpan is the shortest time that a rate is measured over. Stripes complete in bursts, after each loss.
	leastSpan = 8 * congestion.MaxTarget
)

// Demand is how large a window a rank has use for: the rate at which its stripes complete, times the round trip to the
// farthest rank. It outlasts an epoch. The zero value is ready.
type Demand struct {
	since     packet.Time
	positions uint64  // completed since then
	rate      float64 // positions a second: the highest of late
}

// note takes in a stripe that has completed. The rate is forgotten by traffic and not by time, so pauses cost nothing.
func (d *Demand) note(now packet.Time, positions uint64, distance time.Duration) {
	span := max(distance, leastSpan)
	if now-d.since >= span {
		d.rate -= float64(d.positions) / span.Seconds() / 16
		d.since, d.positions = now, 0
	}
	d.positions += positions
	d.rate = max(d.rate, float64(d.positions)/span.Seconds())
}

// scale returns how often a window of so many positions should double.
func (d *Demand) scale(window int, distance time.Duration) (scale uint8) {
	for scale < maxScale && float64(window<<scale) < windowTrips*d.rate*distance.Seconds() {
		scale++
	}
	return scale
}
