// Package nexthop picks the link on which a packet leaves a switch.
//
// Routes lists the links that lead to each destination, Loads measures them, and a Chooser picks one: the rule is
// Chooser.pick. A Monitor tells neighbours of the loads, and takes packets back from a link that has turned slow.
package nexthop

import (
	"slices"
	"time"

	"github.com/braid-collectives/braid/internal/proto/congestion"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/relay/link"
	"github.com/braid-collectives/braid/internal/proto/route"
)

// maxDetour is how many links longer than the shortest a packet's whole path may be. Three allows both
// detours of Dragonfly+: through another group's spine, and down to its leaf and up again.
const maxDetour = 3

// A Trip is how far a packet may still go.
//
// It never goes to a neighbour from which its destination is further than its hop limit allows, which
// every switch lowers. So no packet circulates, however the switches' views of the fabric differ while
// routes change. Only if there is no other path does it go back over the link that it came by.
type Trip struct {
	From     *link.Link // nil if it came from a rank or a slot
	Limit    int        // switches that may pass it on after this one
	Shortest bool       // it takes no detour from here
	// Taken are the links that carry a result towards other switches already.
	Taken []*link.Link
}

// Fresh is the Trip of a packet that starts at this switch.
func Fresh() Trip { return Trip{Limit: route.Far - 1} }

// HopLimit is that of the packet as it leaves for switches up to the given distance away.
func (t Trip) HopLimit(distance int) uint8 { return uint8(min(t.Limit, distance+maxDetour)) }

func (t Trip) reaches(d *Destination, e egress) bool {
	return e.hops <= t.Limit && (e.hops == d.Distance || !t.Shortest)
}

func (t Trip) allows(d *Destination, e egress) bool { return e.link != t.From && t.reaches(d, e) }

// A Chooser picks each packet's link.
type Chooser struct {
	Loads  *Loads
	Static bool // packets keep to their default paths, whatever the load
	// Packets sent off their default path, and those of them that went on a longer one.
	Diverted, Detoured uint64
}

// Choose returns a packet's link, or nil if none is within its reach. The key picks its default path.
func (c *Chooser) Choose(now packet.Time, d *Destination, key uint64, trip Trip) *link.Link {
	def := route.Pick(key, d.Distance, d.defaults)
	i, ok := c.pick(now, d, def, trip)
	if !ok {
		i = slices.IndexFunc(d.egresses, func(e egress) bool { return trip.reaches(d, e) })
	}
	if i < 0 {
		return nil
	}
	if i != def {
		i = c.join(now, d, i, trip)
	}
	if i != def {
		c.Diverted++
	}
	if d.egresses[i].hops > d.Distance {
		c.Detoured++
	}
	return d.egresses[i].link
}

// join returns an egress that a diverted result has taken already, if that is about as good as the given one. Each further
// link costs a copy, and is one more that may turn out to be slow.
func (c *Chooser) join(now packet.Time, d *Destination, spare int, trip Trip) int {
	for _, l := range trip.Taken {
		i := slices.IndexFunc(d.egresses, func(e egress) bool { return e.link == l })
		if i < 0 || !trip.allows(d, d.egresses[i]) || d.egresses[i].hops > d.egresses[spare].hops {
			continue
		}
		if c.Loads.of(now, l, d.Node) <= c.Loads.of(now, d.egresses[spare].link, d.Node)+c.Loads.threshold/2 {
			return i
		}
	}
	return spare
}

// pick is the rule. It returns the index of an egress that the trip allows, or false. Any such egress gives right
// sums, but switches further on wait for a partial where its default path goes, so leaving that costs merging.
//
// A longer path must be less loaded by a threshold for each extra link, since it loads those for everyone.
func (c *Chooser) pick(now packet.Time, d *Destination, def int, trip Trip) (int, bool) {
	if c.Static && trip.allows(d, d.egresses[def]) {
		return def, true
	}
	return d.choice.Choose(now, def, func(i int) time.Duration {
		if e := d.egresses[i]; trip.allows(d, e) {
			return c.Loads.of(now, e.link, d.Node) + time.Duration(e.hops-d.Distance)*c.Loads.threshold
		}
		return congestion.Unusable
	})
}
