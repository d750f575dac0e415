// Package route is what a switch knows of its fabric: the records that switches flood to each other, and
// the graph of links that follows from them.
//
// Every switch holds the whole graph. So each can tell which default paths cross it, and with that whom a
// slot should wait for, without a word about any block passing between them.
package route

import (
	"maps"
	"slices"

	"github.com/braid-collectives/braid/internal/proto/maxlen"
	"github.com/braid-collectives/braid/wire"
)

// Far is the distance to a switch that cannot be reached within a packet's hop limit.
const Far = 15

// Node numbers a switch within one Graph, in the order of the ids.
type Node int

// Graph is the switches of a fabric and the links that both ends state. It does not change.
type Graph struct {
	ids        []wire.Nonce
	neighbours [][]Node // ascending
	draining   []bool
	distances  [][]uint8 // by destination, once asked for
}

// NewGraph builds a Graph from what each switch says of its links.
func NewGraph(links map[wire.Nonce]*wire.Links) *Graph {
	n := len(links)
	g := &Graph{slices.Sorted(maps.Keys(links)), make([][]Node, n), make([]bool, n), make([][]uint8, n)}
	for u, id := range g.ids {
		g.draining[u] = links[id].Draining
		for _, other := range links[id].Neighbours {
			if v, ok := g.Find(other); ok && other != id && slices.Contains(links[other].Neighbours, id) {
				g.neighbours[u] = append(g.neighbours[u], v)
			}
		}
		slices.Sort(g.neighbours[u])
		g.neighbours[u] = slices.Compact(g.neighbours[u])
	}
	return g
}

// Len is the number of switches, reachable or not.
func (g *Graph) Len() int { return len(g.ids) }

// Find returns the node of a switch.
func (g *Graph) Find(id wire.Nonce) (Node, bool) {
	i, ok := slices.BinarySearch(g.ids, id)
	return Node(i), ok
}

// ID is the id of a node.
func (g *Graph) ID(u Node) wire.Nonce { return g.ids[u] }

// Neighbours lists a node's neighbours in ascending order.
func (g *Graph) Neighbours(u Node) []Node { return g.neighbours[u] }

// Lacks reports whether an earlier Graph has a link that g does not.
func (g *Graph) Lacks(earlier *Graph) bool {
	for u, neighbours := range earlier.neighbours {
		from, known := g.Find(earlier.ids[u])
		for _, v := range neighbours {
			if to, ok := g.Find(earlier.ids[v]); !known || !ok || !slices.Contains(g.neighbours[from], to) {
				return true
			}
		}
	}
	return false
}

// Draining reports whether a switch has asked to be routed round.
func (g *Graph) Draining(u Node) bool { return g.draining[u] }

// Carries reports whether a path to the destination may lead into u.
func (g *Graph) Carries(u, to Node) bool { return u == to || !g.draining[u] }

// Distance is the number of links on a shortest path, or Far.
func (g *Graph) Distance(from, to Node) int {
	if g.distances[to] == nil {
		g.distances[to] = g.Around(-1, to)
	}
	return int(g.distances[to][from])
}

// Around returns every node's distance to a destination by the paths that avoid one node.
func (g *Graph) Around(avoid, to Node) []uint8 {
	distance := slices.Repeat([]uint8{Far}, g.Len())
	distance[to] = 0
	for queue := []Node{to}; len(queue) > 0; queue = queue[1:] {
		u := queue[0]
		for _, v := range g.neighbours[u] {
			if distance[v] > distance[u]+1 && v != avoid && g.Carries(u, to) {
				distance[v], queue = distance[u]+1, append(queue, v)
			}
		}
	}
	return distance
}

// Nearer reports whether v, a neighbour of u, is the next node of a shortest path from u.
func (g *Graph) Nearer(u, v, to Node) bool {
	return g.Distance(v, to) < g.Distance(u, to) && g.Carries(v, to)
}

// Between reports whether via lies on a shortest path, or at one of its ends.
func (g *Graph) Between(from, via, to Node) bool {
	whole := g.Distance(from, to)
	return whole < Far && g.Distance(from, via)+g.Distance(via, to) == whole
}

// Pick says which of n next nodes, in ascending order, is the default at some distance from the
// destination. Consecutive keys take them in turn, and each tier starts its turn somewhere else. Two links
// away, as between the leaves of two tiers, any n keys in a row take all n.
func Pick(key uint64, distance, n int) int {
	return int((key + key/uint64(n)*uint64(max(0, distance-2))) % uint64(n))
}

// Crosses reports whether the default path of a key crosses via, or starts or ends there.
func (g *Graph) Crosses(from, via, to Node, key uint64) bool {
	for from != via && from != to && g.Between(from, via, to) {
		from = g.next(from, to, key)
	}
	return from == via
}

func (g *Graph) next(u, to Node, key uint64) Node {
	var buffer [maxlen.Neighbours]Node
	nearer := buffer[:0]
	for _, v := range g.neighbours[u] {
		if g.Nearer(u, v, to) {
			nearer = append(nearer, v)
		}
	}
	return nearer[Pick(key, g.Distance(u, to), len(nearer))]
}
