package rank

import (
	"cmp"
	"slices"

	"github.com/braid-collectives/braid/wire"
)

// tiers groups an epoch's ranks into hosts, and its hosts into leaves. For each stripe one rank of a host,
// and one of a leaf, is its delegate: the only one that sends the stripe out of it and takes the result in.
// The duty rotates, and every rank derives it alike from the member table.
type tiers struct {
	place  []int       // by rank: its index in order
	order  []wire.Rank // host by host, leaf by leaf
	hostOf []int       // by rank
	hosts  []span      // of order
	leafOf []int       // by host
	leaves []span      // of hosts
}

type span struct{ first, n int }

func newTiers(cards []wire.Card) *tiers {
	t := &tiers{place: make([]int, len(cards)), order: make([]wire.Rank, len(cards)), hostOf: make([]int, len(cards))}
	for r := range t.order {
		t.order[r] = wire.Rank(r)
	}
	hosts, leaves := unitsOf(cards)
	slices.SortStableFunc(t.order, func(a, b wire.Rank) int { return cmp.Or(leaves[a]-leaves[b], hosts[a]-hosts[b]) })
	for i, r := range t.order {
		newLeaf := i == 0 || leaves[r] != leaves[t.order[i-1]]
		if newLeaf {
			t.leaves = append(t.leaves, span{first: len(t.hosts)})
		}
		if newLeaf || hosts[r] != hosts[t.order[i-1]] || t.hosts[len(t.hosts)-1].n > wire.MaxBypass {
			t.hosts, t.leafOf = append(t.hosts, span{first: i}), append(t.leafOf, len(t.leaves)-1)
			t.leaves[len(t.leaves)-1].n++
		}
		t.hosts[len(t.hosts)-1].n++
		t.place[r], t.hostOf[r] = i, len(t.hosts)-1
	}
	return t
}

// unitsOf names each rank's host and leaf by its lowest rank. In a job on one host there is no link to
// spare, so each rank counts as a host. A host whose leaf is unknown is a leaf by itself, unless all are.
func unitsOf(cards []wire.Card) (hosts, leaves []int) {
	type unit struct{ leaf, host uint64 }
	lowest := func(seen map[unit]int, u unit, r int) int {
		if _, ok := seen[u]; !ok {
			seen[u] = r
		}
		return seen[u]
	}
	known := slices.ContainsFunc(cards, func(c wire.Card) bool { return c.Leaf != 0 })
	seenHosts, seenLeaves := map[unit]int{}, map[unit]int{}
	for r, card := range cards {
		leaf := unit{leaf: card.Leaf}
		if known && card.Leaf == 0 {
			leaf.host = card.Host
		}
		hosts = append(hosts, lowest(seenHosts, unit{card.Leaf, card.Host}, r))
		leaves = append(leaves, lowest(seenLeaves, leaf, r))
	}
	for r := 0; len(seenHosts) == 1 && r < len(hosts); r++ {
		hosts[r] = r
	}
	return hosts, leaves
}

// shared reports whether some host has several ranks.
func (t *tiers) shared() bool { return len(t.hosts) < len(t.order) }

// mates returns the ranks of r's host, r included.
func (t *tiers) mates(r wire.Rank) []wire.Rank {
	h := t.hosts[t.hostOf[r]]
	return t.order[h.first:][:h.n]
}

// leaf returns the number of r's leaf.
func (t *tiers) leaf(r wire.Rank) int { return t.leafOf[t.hostOf[r]] }

// leafSize is the number of ranks in r's leaf.
func (t *tiers) leafSize(r wire.Rank) int {
	l := t.leaves[t.leaf(r)]
	last := t.hosts[l.first+l.n-1]
	return last.first + last.n - t.hosts[l.first].first
}

// A duty says who the delegates of one stripe are. Its leader is that of its own host and leaf.
type duty struct {
	*tiers
	leader wire.Rank
	turn   uint64
	// handOn spares a leader that leads every stripe: it serves one host and one leaf, and they the others.
	handOn bool
}

func (d *duty) ofHost(host int) wire.Rank {
	if host == d.hostOf[d.leader] {
		return d.leader
	}
	h := d.hosts[host]
	return d.order[h.first+int(d.turn%uint64(h.n))]
}

func (d *duty) ofLeaf(leaf int) wire.Rank {
	if leaf == d.leaf(d.leader) {
		return d.leader
	}
	l := d.leaves[leaf]
	return d.ofHost(l.first + int(d.turn/uint64(d.hosts[l.first].n)%uint64(l.n)))
}

// parent returns whom a rank other than the leader sends its partials to, where no switch is used.
func (d *duty) parent(r wire.Rank) wire.Rank {
	if host := d.ofHost(d.hostOf[r]); host != r {
		return host
	}
	if leaf := d.ofLeaf(d.leaf(r)); leaf != r {
		return leaf
	}
	return d.leader
}

// children calls serve for each rank that r passes a result on to: the farthest first. A result that a
// switch has spread to the hosts is only passed on inside them.
func (d *duty) children(r wire.Rank, direct bool, serve func(wire.Rank)) {
	host, leaf := d.hostOf[r], d.leaf(r)
	if d.ofHost(host) != r {
		return
	}
	if direct {
		home, heads := d.leaf(d.leader), d.ofLeaf(leaf) == r
		if heads {
			d.among(span{0, len(d.leaves)}, home, leaf, d.handOn, func(leaf int) { serve(d.ofLeaf(leaf)) })
		}
		if heads || leaf == home {
			d.among(d.leaves[leaf], d.hostOf[d.ofLeaf(leaf)], host, d.handOn && leaf == home, func(host int) { serve(d.ofHost(host)) })
		}
	}
	for _, mate := range d.mates(r) {
		if mate != r {
			serve(mate)
		}
	}
}

// among calls serve for the units that the one numbered self must serve, when source has the result first.
func (d *duty) among(units span, source, self int, handOn bool, serve func(int)) {
	server := source
	if handOn && units.n > 2 {
		server = units.first + (source-units.first+1+int(d.turn%uint64(units.n-1)))%units.n
	}
	switch self {
	case server:
		for i := 1; i < units.n; i++ {
			if unit := units.first + (self-units.first+i)%units.n; unit != source {
				serve(unit)
			}
		}
	case source:
		serve(server)
	}
}

// hostDelegates returns the delegates of the hosts but the leader's, or false if no set can hold them.
func (d *duty) hostDelegates() (set wire.RankSet, ok bool) {
	for host := range d.hosts {
		if only := wire.Only(d.ofHost(host)); host != d.hostOf[d.leader] && !set.Add(&only) {
			return set, false
		}
	}
	return set, true
}
