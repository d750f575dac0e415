package nexthop

import (
	"cmp"
	"slices"
	"time"

	"github.com/braid-collectives/braid/internal/proto/congestion"
	"github.com/braid-collectives/braid/internal/proto/relay/link"
	"github.com/braid-collectives/braid/internal/proto/route"
)

// A Destination is another switch, and the links that lead to it. It holds until the graph changes.
type Destination struct {
	Node     route.Node
	Distance int

	egresses []egress          // shortest first
	defaults int               // so many of them are shortest and lead to different neighbours, in the graph's order
	choice   congestion.Choice // the Chooser's state
}

type egress struct {
	link *link.Link
	hops int // to the destination, this link included
}

// Shortest returns a link on a shortest path, or nil. Consecutive turns take all of them.
func (d *Destination) Shortest(turn int) *link.Link {
	if d.defaults == 0 {
		return nil
	}
	return d.egresses[turn%d.defaults].link
}

// Routes has the Destinations that have been asked for since the graph last changed.
type Routes struct {
	Fabric *route.Fabric
	Links  func() []*link.Link // that are up
	Loads  *Loads

	destinations []*Destination // by node
}

// Reset follows a change of the graph. That also voids the neighbours' reports of load, which are kept by node.
func (r *Routes) Reset() {
	r.destinations = nil
	for _, l := range r.Links() {
		r.Loads.gauges[l.Index].onwardUntil = 0
	}
}

// To returns nil for this switch itself.
func (r *Routes) To(to route.Node) *Destination {
	graph, self := r.Fabric.Graph, r.Fabric.Self
	if r.destinations == nil {
		r.destinations = make([]*Destination, graph.Len())
	}
	if to == self || r.destinations[to] != nil {
		return r.destinations[to]
	}
	d := &Destination{Node: to, Distance: graph.Distance(self, to)}
	beyond := graph.Around(self, to)
	var others []egress
	for _, v := range graph.Neighbours(self) {
		first := graph.Nearer(self, v, to)
		for _, l := range r.Links() {
			e := egress{l, 1 + int(beyond[v])}
			switch {
			case l.ID != graph.ID(v) || !graph.Carries(v, to) || e.hops > d.Distance+maxDetour:
			case first:
				d.egresses = append(d.egresses, e)
				first = false
			default:
				others = append(others, e)
			}
		}
	}
	slices.SortStableFunc(others, func(a, b egress) int { return cmp.Compare(a.hops, b.hops) })
	d.defaults, d.egresses = len(d.egresses), append(d.egresses, others...)
	d.choice = congestion.NewChoice(len(d.egresses), r.Loads.threshold)
	r.destinations[to] = d
	return d
}

// role reports whether a link is on a shortest path to a destination beyond the neighbour, and whether it is on one
// to a destination that another link is just as near to.
func (r *Routes) role(l *link.Link) (leads, rivalled bool) {
	for _, d := range r.destinations {
		for i := 0; d != nil && i < len(d.egresses) && d.egresses[i].hops == d.Distance; i++ {
			if d.egresses[i].link == l {
				leads = leads || d.Distance > 1
				rivalled = rivalled || len(d.egresses) > 1 && d.egresses[1].hops == d.Distance
			}
		}
	}
	return leads, rivalled
}

// RoundTrip is the longest of the links that begin a shortest path to d.
func (d *Destination) RoundTrip() (longest time.Duration) {
	for _, e := range d.egresses {
		if e.hops == d.Distance {
			longest = max(longest, e.link.Hop.Distance())
		}
	}
	return longest
}
