package nexthop

import (
	"time"

	"github.com/braid-collectives/braid/internal/proto/congestion"
	"github.com/braid-collectives/braid/internal/proto/maxlen"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/relay/link"
	"github.com/braid-collectives/braid/internal/proto/route"
	"github.com/braid-collectives/braid/wire"
)

// reportLife is how long a report of load counts, in thresholds. Reports come twice in each.
const reportLife = 8

// Loads measures the queueing on each link and beyond it.
type Loads struct {
	threshold time.Duration            // the difference in load that matters
	gauges    [maxlen.Neighbours]gauge // by Link.Index
}

type gauge struct {
	echo        congestion.Echo
	standing    time.Duration   // a queue that was there before the link, and so passes for distance
	onward      []time.Duration // the neighbour's report, by node
	onwardUntil packet.Time
}

// NewLoads returns Loads for which differences below the threshold do not matter.
func NewLoads(threshold time.Duration) *Loads { return &Loads{threshold: threshold} }

// of is the queueing that a packet would meet on a link and, by the neighbour's report, beyond it.
func (s *Loads) of(now packet.Time, l *link.Link, to route.Node) time.Duration {
	g := &s.gauges[l.Index]
	load := max(l.Hop.Delay(now), g.echo.Delay(now)) + g.standing
	if now < g.onwardUntil {
		load += g.onward[to]
	}
	return load
}

// learn takes in a neighbour's report.
func (s *Loads) learn(now packet.Time, l *link.Link, graph *route.Graph, report []wire.Load) {
	g := &s.gauges[l.Index]
	g.onward = append(g.onward[:0], make([]time.Duration, graph.Len())...)
	g.onwardUntil = now + reportLife*s.threshold
	for _, load := range report {
		if node, ok := graph.Find(load.Switch); ok {
			g.onward[node] = time.Duration(load.Nanos)
		}
	}
}

// echoed takes in the round trip of a pulse on one of the links. Their shortest round trips show which of them
// other traffic has kept full from the start. Less than a threshold may be distance.
func (s *Loads) echoed(now packet.Time, on *link.Link, roundTrip time.Duration, links []*link.Link) {
	s.gauges[on.Index].echo.Observe(now, roundTrip, link.PulseIdle+link.PulseAgain)
	least := packet.Never
	for _, l := range links {
		if base := s.base(l); base > 0 {
			least = min(least, base)
		}
	}
	for _, l := range links {
		g := &s.gauges[l.Index]
		g.standing = max(0, s.base(l)-least) / 2
		if g.standing < s.threshold {
			g.standing = 0
		}
	}
}

func (s *Loads) base(l *link.Link) time.Duration {
	base := s.gauges[l.Index].echo.Base()
	if l.Hop.Base() > 0 {
		return min(base, l.Hop.Base())
	}
	return base
}
