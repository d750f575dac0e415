// Package steer chooses the path of each stripe: through which switch and shard or directly, and by way of which
// delegates. Partials only merge where they meet, so all ranks must choose alike, without a word between them.
//
// Uplinks keeps the sessions with switches, Split divides the stripes among them, and Tiers picks the delegates.
package steer

import (
	"cmp"
	"slices"

	"github.com/braid-collectives/braid/wire"
)

// Tiers groups an epoch's ranks into hosts, and its hosts into leaves. For each stripe one rank of a host,
// and one of a leaf, is its delegate: the only one that sends the stripe out of it and takes the result in.
// The task rotates, and every rank derives it alike from the member table.
type Tiers struct {
	place  []int       // by rank: its index in order
	order  []wire.Rank // host by host, leaf by leaf
	hostOf []int       // by rank
	hosts  []span      // of order
	leafOf []int       // by host
	leaves []span      // of hosts
}

type span struct{ first, n int }

func NewTiers(cards []wire.Card) *Tiers {
	t := &Tiers{place: make([]int, len(cards)), order: make([]wire.Rank, len(cards)), hostOf: make([]int, len(cards))}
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

// SharesHosts reports whether some host has several ranks.
func (t *Tiers) SharesHosts() bool { return len(t.hosts) < len(t.order) }

// Mates returns the ranks of r's host, r included.
func (t *Tiers) Mates(r wire.Rank) []wire.Rank {
	h := t.hosts[t.hostOf[r]]
	return t.order[h.first:][:h.n]
}

// SameHost reports whether two ranks count as being on one host.
func (t *Tiers) SameHost(a, b wire.Rank) bool { return t.hostOf[a] == t.hostOf[b] }

// leaf returns the number of r's leaf.
func (t *Tiers) leaf(r wire.Rank) int { return t.leafOf[t.hostOf[r]] }

// leafSize is the number of ranks in r's leaf.
func (t *Tiers) leafSize(r wire.Rank) int {
	l := t.leaves[t.leaf(r)]
	last := t.hosts[l.first+l.n-1]
	return last.first + last.n - t.hosts[l.first].first
}
