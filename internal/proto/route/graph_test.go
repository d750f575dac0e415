package route

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/wire"
)

// stated has both ends state each link. A switch's id is its node.
func stated(n int, links ...[2]int) map[wire.Nonce]*wire.Links {
	all := map[wire.Nonce]*wire.Links{}
	for id := range wire.Nonce(n) {
		all[id] = new(wire.Links)
	}
	for _, l := range links {
		a, b := wire.Nonce(l[0]), wire.Nonce(l[1])
		all[a].Neighbours, all[b].Neighbours = append(all[a].Neighbours, b), append(all[b].Neighbours, a)
	}
	return all
}

func (g *Graph) defaultPath(from, to Node, key uint64) []Node {
	path := []Node{from}
	for from != to {
		from = g.next(from, to, key)
		path = append(path, from)
	}
	return path
}

func TestDefaultPathsAreShortestAndKnownToAllOnThem(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 100 {
		n := 2 + random.IntN(10)
		var links [][2]int
		for range n + random.IntN(n) {
			links = append(links, [2]int{random.IntN(n), random.IntN(n)})
		}
		g, key := NewGraph(stated(n, links...)), random.Uint64()
		for to := range Node(n) {
			for from := range Node(n) {
				least := Far - 1
				for _, v := range g.Neighbours(from) {
					least = min(least, g.Distance(v, to))
				}
				if from == to || g.Distance(from, to) == Far {
					require.True(t, from == to || least == Far-1)
					continue
				}
				path := g.defaultPath(from, to, key)
				require.Len(t, path, least+2)
				for via := range Node(n) {
					require.Equal(t, slices.Contains(path, via), g.Crosses(from, via, to, key))
				}
			}
		}
	}
}

func TestThreeTiersUseEveryCoreAlike(t *testing.T) {
	// Leaves 0 and 1 are in different pods, with spines 2, 3 and 4, 5; each spine has two of the cores.
	g := NewGraph(stated(10, [][2]int{{0, 2}, {0, 3}, {1, 4}, {1, 5}, {2, 6}, {2, 7}, {3, 8}, {3, 9}, {4, 6}, {4, 7}, {5, 8}, {5, 9}}...))
	cores := map[Node]int{}
	for key := range uint64(400) {
		cores[g.defaultPath(0, 1, key)[2]]++
	}
	require.Equal(t, map[Node]int{6: 100, 7: 100, 8: 100, 9: 100}, cores)
}

func TestDragonflyDetoursAreOneAndThreeLonger(t *testing.T) {
	// From leaf 0 to leaf 1: by spines 2 and 3; by 4, 5 and 6; or by 7 and 8, leaf 9, and 10 and 11.
	g := NewGraph(stated(12, [][2]int{
		{0, 2}, {2, 3}, {3, 1}, {0, 4}, {4, 5}, {5, 6}, {6, 1}, {0, 7}, {7, 8}, {8, 9}, {9, 10}, {10, 11}, {11, 1},
	}...))
	require.Equal(t, []Node{0, 2, 3, 1}, g.defaultPath(0, 1, 5))
	beyond := g.Around(0, 1)
	require.Equal(t, []uint8{2, 2 + 1, 2 + 3}, []uint8{beyond[2], beyond[4], beyond[7]})
}

func TestALinkNeedsBothEndsAndADrainingSwitchIsOnlyAnEnd(t *testing.T) {
	links := stated(4, [][2]int{{0, 1}, {1, 2}, {0, 3}, {3, 2}}...)
	whole := NewGraph(links)
	links[1].Draining = true
	g := NewGraph(links)
	for key := range uint64(4) {
		require.Equal(t, []Node{0, 3, 2}, g.defaultPath(0, 2, key))
	}
	require.Equal(t, 1, g.Distance(0, 1))
	require.False(t, g.Lacks(whole))

	links[3].Neighbours = []wire.Nonce{0}
	g = NewGraph(links)
	require.Equal(t, Far, g.Distance(0, 2))
	require.True(t, g.Lacks(whole))
	require.False(t, whole.Lacks(g))
}

func TestPathsEndAtTheHopLimit(t *testing.T) {
	var links [][2]int
	for i := range Far + 1 {
		links = append(links, [2]int{i, i + 1})
	}
	g := NewGraph(stated(Far+2, links...))
	require.Equal(t, []int{Far - 1, Far, Far}, []int{g.Distance(0, Far-1), g.Distance(0, Far), g.Distance(0, Far+1)})
}
