// Package steer chooses the path of each stripe: through which switch and shard or directly, and by way of which
// delegates. Partials only merge where they meet, so all ranks must choose alike, without a word between them.
//
// Uplinks keeps the sessions with switches, Split divides the stripes among them, and Tiers picks the delegates.
package steer

import (
	"slices"

	"github.com/braid-collectives/braid/wire"
)

// maxMates is the most ranks that can merge before a switch: a partial says how many beside its leader do.
const maxMates = wire.MaxBypass + 1

// Tiers groups an epoch's ranks into hosts, its hosts into leaves, and its leaves into sites. For each stripe one rank
// of such a unit is its delegate: the only one that sends the stripe out of it and takes the result in. The task
// rotates, and every rank derives it alike from the member table and the epoch's Sites.
//
// Towards a switch, a site that has none of its own counts as one host.
type Tiers struct {
	order  []wire.Rank // unit by unit
	root   *unit
	ranks  []*unit // by rank
	hosts  []*unit // in order
	hostOf []*unit // by rank
	sites  int
}

// A unit is a rank, or two or more smaller units.
type unit struct {
	first, n int // a span of the order
	parent   *unit
	index    int // among the parent's children
	children []*unit
	period   uint64 // turns until its first rank is its delegate again
	oneHost  bool
}

func (u *unit) holds(v *unit) bool { return u.first <= v.first && v.first < u.first+u.n }

// NewTiers takes the ranks to be at one site if sites is nil.
func NewTiers(cards []wire.Card, sites Sites) *Tiers {
	t := &Tiers{ranks: make([]*unit, len(cards)), hostOf: make([]*unit, len(cards))}
	if sites == nil {
		sites = make(Sites, len(cards))
	}
	all := make([]wire.Rank, len(cards))
	for r := range all {
		all[r] = wire.Rank(r)
	}
	var units []*unit
	for _, ranks := range groupBy(all, func(r wire.Rank) Site { return sites[r] }) {
		units = append(units, t.addSite(cards, ranks, sites[ranks[0]]))
	}
	t.root, t.sites = unite(units), len(units)
	for _, host := range t.hosts {
		for _, r := range t.order[host.first:][:host.n] {
			t.hostOf[r] = host
		}
	}
	return t
}

// addSite takes a host whose leaf is unknown for a leaf by itself. In a job on one host there is no link to spare, so
// each rank counts as a host.
func (t *Tiers) addSite(cards []wire.Card, ranks []wire.Rank, site Site) *unit {
	type place struct{ leaf, host uint64 }
	leafOf := func(r wire.Rank) place {
		if cards[r].Leaf == 0 {
			return place{host: cards[r].Host}
		}
		return place{leaf: cards[r].Leaf}
	}
	perHost := maxMates
	if !slices.ContainsFunc(cards, func(c wire.Card) bool { return c.Host != cards[0].Host || c.Leaf != cards[0].Leaf }) {
		perHost = 1
	}
	elsewhere := len(t.hosts)
	var leaves []*unit
	for _, leaf := range groupBy(ranks, leafOf) {
		before := len(t.hosts)
		for _, host := range groupBy(leaf, func(r wire.Rank) uint64 { return cards[r].Host }) {
			for mates := range slices.Chunk(host, perHost) {
				t.addHost(mates)
			}
		}
		leaves = append(leaves, unite(slices.Clone(t.hosts[before:])))
	}
	u := unite(leaves)
	if site.LacksSwitch && u.n <= maxMates {
		t.hosts = append(t.hosts[:elsewhere], u)
	}
	return u
}

func (t *Tiers) addHost(mates []wire.Rank) {
	var units []*unit
	for _, r := range mates {
		t.ranks[r] = &unit{first: len(t.order), n: 1, period: 1}
		t.order = append(t.order, r)
		units = append(units, t.ranks[r])
	}
	host := unite(units)
	host.oneHost = true
	t.hosts = append(t.hosts, host)
}

// unite returns the unit of some that follow each other in the order.
func unite(children []*unit) *unit {
	if len(children) == 1 {
		return children[0]
	}
	u := &unit{first: children[0].first, children: children, period: children[0].period * uint64(len(children))}
	for i, child := range children {
		child.parent, child.index = u, i
		u.n += child.n
	}
	return u
}

// groupBy returns the ranks of each key, in the order in which the keys first come.
func groupBy[K comparable](ranks []wire.Rank, key func(wire.Rank) K) (groups [][]wire.Rank) {
	index := map[K]int{}
	for _, r := range ranks {
		i, seen := index[key(r)]
		if !seen {
			i = len(groups)
			index[key(r)] = i
			groups = append(groups, nil)
		}
		groups[i] = append(groups[i], r)
	}
	return groups
}

// SpansSites reports whether there are several.
func (t *Tiers) SpansSites() bool { return t.sites > 1 }

// Hosts is how many there are.
func (t *Tiers) Hosts() int { return len(t.hosts) }

// SharesHosts reports whether some host has several ranks.
func (t *Tiers) SharesHosts() bool { return len(t.hosts) < len(t.order) }

// Mates returns the ranks of r's host, r included.
func (t *Tiers) Mates(r wire.Rank) []wire.Rank { return t.order[t.hostOf[r].first:][:t.hostOf[r].n] }

// SameHost reports whether two ranks count as being on one host.
func (t *Tiers) SameHost(a, b wire.Rank) bool { return t.hostOf[a] == t.hostOf[b] }

// childWith returns the child of a unit that a rank in it belongs to.
func (t *Tiers) childWith(u *unit, r wire.Rank) *unit {
	child := t.ranks[r]
	for child.parent != u {
		child = child.parent
	}
	return child
}
