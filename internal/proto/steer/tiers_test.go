package steer

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/wire"
)

func randomJob(r *rand.Rand) ([]wire.Card, Sites) {
	cards, hosts, leaves, count := make([]wire.Card, 1+r.IntN(40)), 1+r.Uint64N(20), 1+r.Uint64N(6), 1+r.Uint64N(4)
	sites, lacking := make(Sites, len(cards)), r.Uint64N(1<<count)
	for i := range cards {
		cards[i].Host = r.Uint64N(hosts)
		cards[i].Leaf = cards[i].Host % leaves // so a leaf's name comes at several sites
		site := cards[i].Host % count
		sites[i] = Site{wire.Rank(site), lacking>>site&1 != 0}
	}
	return cards, sites
}

// spread follows a result from the ranks that have it, and returns who passes it to whom.
func spread(d *Delegates, direct bool, reached ...wire.Rank) (all []wire.Rank, from map[wire.Rank]wire.Rank) {
	from = map[wire.Rank]wire.Rank{}
	for i := 0; i < len(reached) && len(reached) <= len(d.order); i++ {
		d.Children(reached[i], direct, func(to wire.Rank) {
			reached = append(reached, to)
			from[to] = reached[i]
		})
	}
	return reached, from
}

func TestResultsReachEveryRankOnceAndEachUnitOnce(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for range 2000 {
		cards, sites := randomJob(r)
		d := Delegates{NewTiers(cards, sites), wire.Rank(r.IntN(len(cards))), r.Uint64N(1000), r.IntN(2) == 0}
		reached, from := spread(&d, true, d.leader)
		require.ElementsMatch(t, d.order, reached)
		for to, from := range from {
			require.True(t, d.handOn || d.Parent(to) == from, "the way up is the way down")
		}
		for name, unitOf := range map[string]func(wire.Rank) any{
			"host": func(r wire.Rank) any { return cards[r].Host },
			"site": func(r wire.Rank) any { return sites[r] },
			"leaf": func(r wire.Rank) any {
				return [2]any{sites[r], cmp.Or(cards[r].Leaf, ^cards[r].Host)}
			},
		} {
			entered := map[any]bool{unitOf(d.leader): true}
			for to, from := range from {
				if unitOf(to) != unitOf(from) {
					require.False(t, entered[unitOf(to)], "a %s is entered twice", name)
					entered[unitOf(to)] = true
				}
			}
		}
	}
}

func TestADelegateWaitsForJustThoseBelowIt(t *testing.T) {
	r := rand.New(rand.NewPCG(2, 1))
	for range 2000 {
		cards, sites := randomJob(r)
		d := Delegates{Tiers: NewTiers(cards, sites), leader: wire.Rank(r.IntN(len(cards))), turn: r.Uint64N(1000)}
		var heads []wire.Rank
		d.EachHost(func(r wire.Rank) { heads = append(heads, r) })
		reached, _ := spread(&d, false, heads...)
		require.ElementsMatch(t, d.order, reached, "by way of a switch")
		for _, self := range d.order {
			for _, direct := range []bool{false, true} {
				below, _ := spread(&d, direct, self)
				require.Len(t, below, d.Merges(self, direct))
			}
			if sites[self].LacksSwitch {
				require.ElementsMatch(t, sites.With(self), ints(d.Mates(self)))
			}
		}
	}
}

func ints(ranks []wire.Rank) (all []int) {
	for _, r := range ranks {
		all = append(all, int(r))
	}
	return all
}

func TestDelegatingIsSharedHoweverRanksArePlaced(t *testing.T) {
	const size = 16
	for name, place := range map[string]func(r uint64) wire.Card{
		"hosts in order":     func(r uint64) wire.Card { return wire.Card{Host: r / 4} },
		"hosts interleaved":  func(r uint64) wire.Card { return wire.Card{Host: r % 4} },
		"leaves interleaved": func(r uint64) wire.Card { return wire.Card{Host: r, Leaf: 1 + r%2} },
		"both":               func(r uint64) wire.Card { return wire.Card{Host: r % 8, Leaf: 1 + r%2} },
	} {
		var cards []wire.Card
		for r := range uint64(size) {
			cards = append(cards, place(r))
		}
		tiers, served := NewTiers(cards, nil), make([]int, size)
		for i := range uint64(size) {
			d := tiers.ForStripe(7, wire.AllReduce, i+size-7, 1000, wire.Rank(i))
			for r := range served {
				d.Children(wire.Rank(r), true, func(wire.Rank) { served[r]++ })
			}
		}
		for r, copies := range served {
			require.Equal(t, size-1, copies, "%s: rank %d, in one round of leaders", name, r)
		}
	}
}

func TestEachRankHasOnePartnerAtAnotherSite(t *testing.T) {
	const size = 16
	cards, sites := make([]wire.Card, size), make(Sites, size)
	for r := range cards {
		cards[r].Host, sites[r].Lowest = uint64(r%8), wire.Rank(r%2)
	}
	tiers, partners := NewTiers(cards, sites), map[wire.Rank]wire.Rank{}
	for i := range uint64(5 * size) {
		d := tiers.ForStripe(7, wire.AllReduce, i, 1000, wire.Rank((7+i)%size))
		partner := d.far(d.leader, 0)
		for _, pair := range [][2]wire.Rank{{d.leader, partner}, {partner, d.leader}} {
			if before, ok := partners[pair[0]]; ok {
				require.Equal(t, before, pair[1])
			}
			partners[pair[0]] = pair[1]
		}
	}
}

func TestHugeHostsAreSplit(t *testing.T) {
	cards := make([]wire.Card, 301)
	cards[300].Host = 1
	sites := slices.Repeat(Sites{{LacksSwitch: true}}, len(cards)) // too large to count as a host
	var sizes []int
	for _, host := range NewTiers(cards, sites).hosts {
		sizes = append(sizes, host.n)
	}
	require.Equal(t, []int{128, 128, 44, 1}, sizes)
}
