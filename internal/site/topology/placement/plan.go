// Package placement works out what an allreduce on some nodes asks of a topology's links, and which nodes ask least.
package placement

import (
	"fmt"
	"slices"

	"github.com/braid-collectives/braid/internal/site/topology"
	"github.com/braid-collectives/braid/internal/text/hostlist"
	"github.com/braid-collectives/braid/wire"
)

// Loads are the tensors that one allreduce sends over a link in each direction, by the way it is done.
// Every node counts as one rank, and leads an equal share of the stripes.
type Loads struct {
	Ring       float64 `json:"ring"`           // through the nodes leaf by leaf
	ListedRing float64 `json:"ring_as_listed"` // through the nodes in the order given
	Direct     float64 `json:"direct"`         // Braid knowing no topology
	Merged     float64 `json:"merged"`         // Braid merging in each leaf
	Switched   float64 `json:"switchd"`        // Braid with a switchd in every switch
}

// A Link stands for the like links from a unit to each of its parents, or from each of some nodes to their leaf.
type Link struct {
	From  string   `json:"from"` // a unit's name, or a hostlist
	To    []string `json:"to"`   // none where the topology does not say
	Host  bool     `json:"host"`
	Loads Loads    `json:"loads"`
}

// A Group is the nodes that merge each stripe before it leaves their leaf.
type Group struct {
	Leaf  string   `json:"leaf"`
	Nodes []string `json:"nodes"`
}

// A Plan is how a job runs on some nodes.
type Plan struct {
	Groups   []Group  `json:"groups"`   // depth first
	Unplaced []string `json:"unplaced"` // each merges with nobody
	Links    []Link   `json:"links"`    // that carry anything, lowest first
	Busiest  Loads    `json:"busiest"`
}

// A region is the part of a job under one unit. A leaf's traffic spreads evenly over each unit's parents, so
// only a share of it may pass through.
type region struct {
	share map[*topology.Unit]float64 // by leaf
	nodes float64
}

// layout is some distinct nodes, by the leaf that they merge in.
type layout struct {
	nodes    []string
	leafOf   map[string]*topology.Unit
	onLeaf   map[*topology.Unit][]string
	leaves   []*topology.Unit // depth first
	unplaced []string
}

func layOut(t *topology.Topology, nodes []string) *layout {
	s := &layout{leafOf: map[string]*topology.Unit{}, onLeaf: map[*topology.Unit][]string{}, unplaced: []string{}}
	for _, node := range nodes {
		if _, twice := s.leafOf[node]; twice {
			continue
		}
		s.nodes = append(s.nodes, node)
		s.leafOf[node] = nil
		if leaves := t.Leaves(node); leaves == nil {
			s.unplaced = append(s.unplaced, node)
		} else {
			s.leafOf[node] = leaves[0]
			s.onLeaf[leaves[0]] = append(s.onLeaf[leaves[0]], node)
		}
	}
	s.leaves = slices.DeleteFunc(topology.Below(t.Roots()...), func(u *topology.Unit) bool { return s.onLeaf[u] == nil })
	return s
}

func (s *layout) regions() map[*topology.Unit]*region {
	regions := map[*topology.Unit]*region{}
	for _, leaf := range s.leaves {
		shares := map[*topology.Unit]float64{leaf: 1}
		for _, u := range topology.Above(leaf) {
			if regions[u] == nil {
				regions[u] = &region{share: map[*topology.Unit]float64{}}
			}
			regions[u].share[leaf] = shares[u]
			regions[u].nodes += float64(len(s.onLeaf[leaf]))
			for _, parent := range u.Parents {
				shares[parent] += shares[u] / float64(len(u.Parents))
			}
		}
	}
	return regions
}

// exits lists, for each leaf, where a ring through some nodes goes when it leaves there: nil for no leaf.
func (s *layout) exits(order []string) map[*topology.Unit][]*topology.Unit {
	exits := map[*topology.Unit][]*topology.Unit{}
	for i, node := range order {
		if from, to := s.leafOf[node], s.leafOf[order[(i+1)%len(order)]]; from != to {
			exits[from] = append(exits[from], to)
		}
	}
	return exits
}

// NewPlan plans a job on some nodes, which the topology need not have.
func NewPlan(t *topology.Topology, nodes []string) (*Plan, error) {
	s := layOut(t, nodes)
	if len(s.nodes) < 2 || len(s.nodes) > wire.MaxRanks {
		return nil, fmt.Errorf("a plan is for 2 to %d nodes, not %d", wire.MaxRanks, len(s.nodes))
	}
	p := &Plan{Groups: []Group{}, Unplaced: s.unplaced}
	var order []string
	for _, leaf := range s.leaves {
		p.Groups = append(p.Groups, Group{leaf.Name, s.onLeaf[leaf]})
		order = append(order, s.onLeaf[leaf]...)
		p.add(Link{hostlist.Fold(s.onLeaf[leaf]), []string{leaf.Name}, true, s.hostLoads(len(s.onLeaf[leaf]))})
	}
	if len(s.unplaced) > 0 {
		p.add(Link{hostlist.Fold(s.unplaced), []string{}, true, s.hostLoads(1)})
	}
	regions := s.regions()
	best := s.exits(append(order, s.unplaced...))
	listed := s.exits(s.nodes)
	for _, u := range topology.Above(s.leaves...) {
		if r := regions[u]; int(r.nodes) < len(s.nodes) {
			p.add(Link{u.Name, topology.Names(u.Parents), false, s.uplinkLoads(u, r, best, listed)})
		}
	}
	return p, nil
}

func (p *Plan) add(l Link) {
	a, b := p.Busiest, l.Loads
	p.Links = append(p.Links, l)
	p.Busiest = Loads{max(a.Ring, b.Ring), max(a.ListedRing, b.ListedRing), max(a.Direct, b.Direct), max(a.Merged, b.Merged), max(a.Switched, b.Switched)}
}

// sizes returns the numbers of nodes and of groups, and what a ring sends from each node to the next.
func (s *layout) sizes() (n, groups, ring float64) {
	n = float64(len(s.nodes))
	return n, float64(len(s.leaves) + len(s.unplaced)), 2 * (n - 1) / n
}

// hostLoads is for a node in a group of some size. It sends the result of a stripe that it leads to each of its
// group and to every other group, and one partial for any other stripe. For one in m of the stripes that other
// groups lead it is the delegate, and passes the result on to its m-1 fellows too.
func (s *layout) hostLoads(size int) Loads {
	n, groups, ring := s.sizes()
	m := float64(size)
	return Loads{ring, ring, ring, ((m - 1) + (groups - 1) + (n - 1) + (n-m)*(m-1)/m) / n, 1}
}

// uplinkLoads is for one of a unit's links to its parents. Directly, a node sends another one nth of a tensor
// as partials and as much again as results. A merging group sends each other group one partial for every stripe
// that is led there, and one result for every stripe that it leads itself.
func (s *layout) uplinkLoads(u *topology.Unit, r *region, best, listed map[*topology.Unit][]*topology.Unit) (l Loads) {
	n, groups, ring := s.sizes()
	leaving := func(exits []*topology.Unit) (count float64) {
		for _, to := range exits {
			if _, inside := r.share[to]; !inside {
				count++
			}
		}
		return count
	}
	for _, leaf := range topology.Below(u) {
		share := r.share[leaf] / float64(max(1, len(u.Parents)))
		m := float64(len(s.onLeaf[leaf]))
		l.Ring += share * ring * leaving(best[leaf])
		l.ListedRing += share * ring * leaving(listed[leaf])
		l.Direct += share * 2 * m * (n - r.nodes) / n
		l.Merged += share * ((n - r.nodes) + m*(groups-float64(len(r.share)))) / n
		l.Switched += share * m / r.nodes
	}
	return l
}
