package relay

import (
	"math"
	"slices"
	"time"

	"github.com/braid-collectives/braid/internal/proto/congestion"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/route"
	"github.com/braid-collectives/braid/wire"
)

// reportLife is how long a report of load counts, in thresholds. Reports come twice in each.
const reportLife = 8

// watchLoad runs twice in each threshold while links carry data. It moves queues off links that have turned
// slow, and tells the neighbours that send through this switch how loaded the way on is: judging its own
// link alone, a leaf would keep feeding a spine whose link down is the slow one.
func (s *Switch) watchLoad() {
	s.loadAt = packet.Never
	if s.Static {
		return
	}
	if s.now-s.carriedAt < reportLife*s.threshold || s.fragments.Held() > 0 && s.now-s.carriedAt < busyFor {
		s.loadAt = s.now + s.threshold/2
	}
	s.relieve()
	var common []wire.Load
	measured := false
	for _, l := range s.links {
		if !l.reported && (l.transitAt == 0 || s.now-l.transitAt >= reportLife*s.threshold) {
			continue
		}
		if !measured {
			common, measured = s.loads(nil), true
		}
		loads := common
		if l.leads {
			loads = s.loads(l)
		}
		if len(loads) > 0 || l.reported {
			s.tell(l.hop, &wire.Pulse{Loads: loads})
		}
		l.reported = len(loads) > 0
	}
}

// remind answers a neighbour's pulse with a report. One that shuns this switch would otherwise hear no more
// of the load beyond it, and come back to find out with a job's packets.
func (s *Switch) remind(l *link) {
	if s.Static || s.loadAt != packet.Never && l.reported {
		return
	}
	if loads := s.loads(l); len(loads) > 0 {
		s.tell(l.hop, &wire.Pulse{Loads: loads})
	}
}

// compareBases finds the links that other traffic has kept full from the start, by their shortest round
// trips. Less than a threshold may be distance.
func (s *Switch) compareBases() {
	least := packet.Never
	for _, l := range s.links {
		if l.standing = l.echo.Base(); l.hop.Base() > 0 {
			l.standing = min(l.standing, l.hop.Base())
		}
		if l.standing > 0 {
			least = min(least, l.standing)
		}
	}
	for _, l := range s.links {
		if l.standing = (l.standing - min(least, l.standing)) / 2; l.standing < s.threshold {
			l.standing = 0
		}
	}
}

func (s *Switch) relieve() {
	for _, l := range s.links {
		if l.rivals && l.hop.Waiting() > 0 && l.hop.Delay(s.now) > 2*s.threshold {
			s.recall(l, false)
		}
	}
	s.resend(true)
}

// loads lists the destinations that are loaded, by the shortest paths that do not lead back over a link.
func (s *Switch) loads(back *link) (loads []wire.Load) {
	for _, d := range s.destinations {
		if d == nil {
			continue
		}
		least, hops := congestion.Unusable, route.Far
		for _, e := range d.egresses {
			if e.link != back && e.hops <= hops {
				least, hops = min(least, s.load(e.link, d.node)), e.hops
			}
		}
		if least > s.threshold/4 && least < congestion.Unusable {
			loads = append(loads, wire.Load{Switch: s.graph.ID(d.node), Nanos: uint32(min(least, math.MaxUint32))})
		}
	}
	if len(loads) > wire.MaxLoads {
		slices.SortStableFunc(loads, func(a, b wire.Load) int { return int(b.Nanos) - int(a.Nanos) })
	}
	return loads
}

func (s *Switch) learnLoads(l *link, loads []wire.Load) {
	clear(l.onward)
	l.onwardUntil = s.now + reportLife*s.threshold
	for _, load := range loads {
		if node, ok := s.graph.Find(load.Switch); ok {
			l.onward[node] = time.Duration(load.Nanos)
		}
	}
}
