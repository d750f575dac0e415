package nexthop

import (
	"math"
	"slices"
	"time"

	"github.com/braid-collectives/braid/internal/proto/congestion"
	"github.com/braid-collectives/braid/internal/proto/maxlen"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/relay/link"
	"github.com/braid-collectives/braid/internal/proto/relay/shard"
	"github.com/braid-collectives/braid/internal/proto/route"
	"github.com/braid-collectives/braid/wire"
)

// A Monitor runs twice in each threshold while links carry data. It takes queues off links that have turned
// slow, and tells the neighbours that send through this switch how loaded the path onward is: judging its own
// link alone, a leaf would keep feeding a spine whose link down is the slow one.
type Monitor struct {
	self   *shard.Self
	routes *Routes
	links  *link.Set
	loads  *Loads
	static bool // it does neither

	neighbours [maxlen.Neighbours]neighbour // by Link.Index
	dueAt      packet.Time
	hedgeAt    packet.Time
}

type neighbour struct {
	leads, rivalled bool        // see Routes.role
	transitAt       packet.Time // when data from it last went on to another switch
	reported        bool        // the last report to it was not empty
}

// NewMonitor returns the Monitor of the links that the routes use.
func NewMonitor(self *shard.Self, links *link.Set, routes *Routes, static bool) *Monitor {
	return &Monitor{self: self, routes: routes, links: links, loads: routes.Loads, static: static, dueAt: packet.Never, hedgeAt: packet.Never}
}

// Rescale gives the difference in load that matters from now on, and reports whether that is new.
func (m *Monitor) Rescale(threshold time.Duration) bool {
	if threshold == m.loads.threshold {
		return false
	}
	m.loads.threshold = threshold
	for _, d := range m.routes.destinations {
		if d != nil {
			d.choice = congestion.NewChoice(len(d.egresses), threshold)
		}
	}
	return true
}

// LinkUp forgets the link that last had the same Index.
func (m *Monitor) LinkUp(l *link.Link) {
	m.neighbours[l.Index], m.loads.gauges[l.Index] = neighbour{}, gauge{}
}

// Placed follows every change of the destinations.
func (m *Monitor) Placed() {
	for _, l := range m.routes.Links() {
		n := &m.neighbours[l.Index]
		n.leads, n.rivalled = m.routes.role(l)
	}
}

// Carried notes that a packet has been given to a link.
func (m *Monitor) Carried(now packet.Time, trip Trip) {
	m.links.Carried(now)
	m.dueAt = min(m.dueAt, now+m.loads.threshold/2)
	if m.Hedges() {
		m.hedgeAt = min(m.hedgeAt, now+m.loads.threshold/4)
	}
	if trip.From != nil {
		m.neighbours[trip.From.Index].transitAt = now
	}
}

// Pulsed takes in what a Pulse says of load. One that asks is answered with a report: a neighbour that shuns this
// switch would otherwise hear no more of the load beyond it, and come back to find out with a job's packets.
func (m *Monitor) Pulsed(now packet.Time, l *link.Link, p *wire.Pulse) {
	switch {
	case p.Leave, p.Ask && (m.static || m.dueAt != packet.Never && m.neighbours[l.Index].reported):
	case p.Ask:
		if loads := m.report(now, l); len(loads) > 0 {
			m.self.Tell(l.Hop, &wire.Pulse{Loads: loads})
		}
	case p.Reply:
		m.loads.echoed(now, l, now-packet.Time(min(p.Stamp, uint64(now))), m.routes.Links())
	default:
		m.loads.learn(now, l, m.routes.Fabric.Graph, p.Loads)
	}
}

// Deadline is when Hedge and Expire are next wanted.
func (m *Monitor) Deadline() packet.Time { return min(m.dueAt, m.hedgeAt) }

// Expire gives resend what waits on slow links, and then reports. Holding says that the switch has packets.
func (m *Monitor) Expire(now packet.Time, holding bool, resend func(recalled []*packet.Fragment)) {
	if now < m.dueAt {
		return
	}
	m.dueAt = packet.Never
	if m.static {
		return
	}
	threshold := m.loads.threshold
	if idle := m.links.Idle(now); idle < reportLife*threshold || holding && idle < link.BusyFor {
		m.dueAt = now + threshold/2
	}
	var recalled []*packet.Fragment
	for _, l := range m.routes.Links() {
		if m.neighbours[l.Index].rivalled && l.Hop.Waiting() > 0 && l.Hop.Delay(now) > 2*threshold {
			recalled = append(recalled, l.Recall(false)...)
		}
	}
	resend(recalled)
	m.tellLoads(now)
}

func (m *Monitor) tellLoads(now packet.Time) {
	var common []wire.Load
	measured := false
	for _, l := range m.routes.Links() {
		n := &m.neighbours[l.Index]
		if !n.reported && (n.transitAt == 0 || now-n.transitAt >= reportLife*m.loads.threshold) {
			continue
		}
		if !measured {
			common, measured = m.report(now, nil), true
		}
		loads := common
		if n.leads {
			loads = m.report(now, l)
		}
		if len(loads) > 0 || n.reported {
			m.self.Tell(l.Hop, &wire.Pulse{Loads: loads})
		}
		n.reported = len(loads) > 0
	}
}

// report lists the destinations that are loaded, by the shortest paths that do not lead back over a link.
func (m *Monitor) report(now packet.Time, back *link.Link) (loads []wire.Load) {
	for _, d := range m.routes.destinations {
		if d == nil {
			continue
		}
		least, hops := congestion.Unusable, route.Far
		for _, e := range d.egresses {
			if e.link != back && e.hops <= hops {
				least, hops = min(least, m.loads.of(now, e.link, d.Node)), e.hops
			}
		}
		if least > m.loads.threshold/4 && least < congestion.Unusable {
			loads = append(loads, wire.Load{Switch: m.routes.Fabric.Graph.ID(d.Node), Nanos: uint32(min(least, math.MaxUint32))})
		}
	}
	if len(loads) > maxlen.Loads {
		slices.SortStableFunc(loads, func(a, b wire.Load) int { return int(b.Nanos) - int(a.Nanos) })
	}
	return loads
}
