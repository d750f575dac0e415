package steer

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/wire"
)

func randomCards(r *rand.Rand) []wire.Card {
	cards, hosts, leaves := make([]wire.Card, 1+r.IntN(40)), 1+r.Uint64N(20), 1+r.Uint64N(6)
	for i := range cards {
		cards[i].Host = r.Uint64N(hosts)
		cards[i].Leaf = cards[i].Host % leaves
	}
	return cards
}

func TestResultsReachEveryRankOnceAndEachUnitOnce(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for range 2000 {
		cards := randomCards(r)
		d := Delegates{NewTiers(cards), wire.Rank(r.IntN(len(cards))), r.Uint64N(1000), r.IntN(2) == 0}
		reached, intoHost, intoLeaf := []wire.Rank{d.leader}, 0, 0
		for i := 0; i < len(reached) && len(reached) <= len(cards); i++ {
			from := reached[i]
			d.Children(from, true, func(to wire.Rank) {
				reached = append(reached, to)
				require.True(t, d.handOn || d.Parent(to) == from, "the way up is the way down")
				if d.hostOf[to] != d.hostOf[from] {
					intoHost++
				}
				if d.leaf(to) != d.leaf(from) {
					intoLeaf++
				}
			})
		}
		require.ElementsMatch(t, d.order, reached)
		require.Equal(t, [2]int{len(d.hosts) - 1, len(d.leaves) - 1}, [2]int{intoHost, intoLeaf})
	}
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
		tiers, served := NewTiers(cards), make([]int, size)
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

func TestHugeHostsAreSplit(t *testing.T) {
	cards := make([]wire.Card, 301)
	cards[300].Host = 1
	tiers := NewTiers(cards)
	require.Equal(t, []span{{0, 128}, {128, 128}, {256, 44}, {300, 1}}, tiers.hosts)
}
