package loop

import (
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
)

// A Loop is crowded when bulk traffic has kept it busy for half of a gaugePeriod. Queues form well before
// a core is full, and ranks would then begin to send round the switch.
const gaugePeriod = 100 * time.Millisecond

type gauge struct {
	crowded     func(now packet.Time)
	since, busy packet.Time
}

// WhenCrowded has f called, as by Do, whenever the Loop has been busy for much of the time.
func (l *Loop) WhenCrowded(f func(now packet.Time)) {
	l.Do(func(now packet.Time) { l.gauge = &gauge{crowded: f, since: now} })
}

// count takes in one turn. A single long one is a pause of the process, and counts for little.
// It reports whether it has called back.
func (g *gauge) count(start, end packet.Time) (crowded bool) {
	g.busy += min(end-start, gaugePeriod/8)
	if end-g.since < gaugePeriod {
		return false
	}
	if crowded = 2*g.busy > end-g.since; crowded {
		g.crowded(start)
	}
	g.since, g.busy = end, 0
	return crowded
}
