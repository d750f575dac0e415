package relay

import (
	"cmp"
	"slices"
	"time"

	"github.com/braid-collectives/braid/internal/proto/congestion"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/route"
	"github.com/braid-collectives/braid/wire"
)

// maxDetour is how many links longer than the shortest a packet's whole path may be. Three allows both
// detours of Dragonfly+: through another group's spine, and down to its leaf and up again.
const maxDetour = 3

// A trip is how far the packet in hand may still go.
//
// It never goes to a neighbour from which its destination is further than its hop limit allows, which
// every switch lowers. So no packet circulates, however the switches' views of the fabric differ while
// routes change. Only if there is no other way does it go back over the link that it came by.
type trip struct {
	job      *job  // nil unless the packet has just come in
	from     *link // nil if it came from a rank or a slot
	limit    int   // switches that may pass it on after this one
	shortest bool  // it takes no detour from here
}

var freshTrip = trip{limit: route.Far - 1}

// A destination is another switch, and the ways to it.
type destination struct {
	node     route.Node
	distance int
	egresses []egress // shortest first
	defaults int      // so many of them are shortest and lead to different neighbours, in the graph's order
	choice   congestion.Choice
}

type egress struct {
	link *link
	hops int // to the destination, this link included
}

// destination returns nil for this switch itself.
func (s *Switch) destination(to route.Node) *destination {
	if to == s.node || s.destinations[to] != nil {
		return s.destinations[to]
	}
	d := &destination{node: to, distance: s.graph.Distance(s.node, to)}
	beyond := s.graph.Around(s.node, to)
	var others []egress
	for _, v := range s.graph.Neighbours(s.node) {
		first := s.graph.Nearer(s.node, v, to)
		for _, l := range s.links {
			e := egress{l, 1 + int(beyond[v])}
			switch {
			case l.node != v || !s.graph.Carries(v, to) || e.hops > d.distance+maxDetour:
			case first:
				d.egresses, first = append(d.egresses, e), false
			default:
				others = append(others, e)
			}
		}
	}
	slices.SortStableFunc(others, func(a, b egress) int { return cmp.Compare(a.hops, b.hops) })
	d.defaults, d.egresses = len(d.egresses), append(d.egresses, others...)
	d.choice = congestion.NewChoice(len(d.egresses), s.threshold)
	s.destinations[to] = d
	return d
}

// load is the queueing that a packet would meet on a link and, by the neighbour's report, beyond it.
func (s *Switch) load(l *link, to route.Node) time.Duration {
	load := max(l.hop.Delay(s.now), l.echo.Delay(s.now)) + l.standing
	if s.now < l.onwardUntil {
		load += l.onward[to]
	}
	return load
}

// choose picks the link for the packet in hand, or counts it as dropped. A longer path must be less loaded
// by a threshold for each extra link, since it loads those for everyone.
func (s *Switch) choose(d *destination, key uint64) *link {
	inReach := func(e egress) bool { return e.hops <= s.trip.limit && (e.hops == d.distance || !s.trip.shortest) }
	usable := func(e egress) bool { return e.link != s.trip.from && inReach(e) }
	def := route.Pick(key, d.distance, d.defaults)
	if s.Static && usable(d.egresses[def]) {
		return d.egresses[def].link
	}
	i, ok := d.choice.Choose(s.now, def, func(i int) time.Duration {
		if e := d.egresses[i]; usable(e) {
			return s.load(e.link, d.node) + time.Duration(e.hops-d.distance)*s.threshold
		}
		return congestion.Unusable
	})
	if !ok {
		if i = slices.IndexFunc(d.egresses, inReach); i < 0 {
			s.stats.Drops[packet.Unreachable]++
			return nil
		}
	}
	if i != def {
		s.stats.Diverted++
	}
	if d.egresses[i].hops > d.distance {
		s.stats.Detoured++
	}
	return d.egresses[i].link
}

// carry sends a fragment over a link, towards switches up to the given distance away.
func (s *Switch) carry(l *link, j *job, f *packet.Fragment, distance int) {
	f.Token, f.Size, f.HopLimit = j.token, j.size, uint8(min(s.trip.limit, distance+maxDetour))
	s.queue(l.hop, j, f)
	if s.now-s.carriedAt >= busyFor {
		s.linksAt = min(s.linksAt, s.now+pulseAgain)
	}
	s.carriedAt, s.loadAt = s.now, min(s.loadAt, s.now+s.threshold/2)
	if from := s.trip.from; from != nil {
		from.transitAt = s.now
	}
}

// recall takes back what waits on a link, and with unacknowledged what is in flight too. It is to be resent.
func (s *Switch) recall(l *link, unacknowledged bool) {
	l.hop.Recall(unacknowledged, func(f *packet.Fragment) { s.recalled = append(s.recalled, f.Hold()) })
}

// resend chooses anew for all that was recalled.
func (s *Switch) resend(shortest bool) {
	for i, f := range s.recalled {
		s.trip = trip{limit: int(f.HopLimit), shortest: shortest}
		switch j := s.jobs[f.Token]; {
		case j == nil:
		case f.Kind == wire.KindResult:
			s.sendDown(j, f)
		default:
			s.sendUp(j, f)
		}
		f.Release()
		s.recalled[i] = nil
	}
	s.recalled, s.trip = s.recalled[:0], freshTrip
}
