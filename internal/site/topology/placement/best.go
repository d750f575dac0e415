package placement

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/braid-collectives/braid/internal/site/topology"
)

// A Choice is the nodes that suit a job best.
type Choice struct {
	Nodes  []string `json:"nodes"`
	Leaves []string `json:"leaves"`
	// Sbatch asks Slurm for a placement as good, on whichever nodes it has free.
	Sbatch []string `json:"sbatch"`
}

// A domain is leaves that a job may span. The lower its level, the closer they are.
type domain struct {
	level  int
	leaves []*topology.Unit
}

// Best chooses n of some free nodes: under the lowest switch or in the shortest aligned run of blocks that has
// enough, on the fewest leaves, and then so as to break up the least.
func Best(t *topology.Topology, free []string, n int) (*Choice, error) {
	s := layOut(t, free)
	c := &Choice{Leaves: []string{}, Sbatch: []string{fmt.Sprint("--nodes=", n)}}
	if n < 1 || n > len(s.nodes) {
		return nil, fmt.Errorf("cannot choose %d out of %d nodes", n, len(s.nodes))
	}
	if t.Kind == topology.Flat {
		c.Nodes = s.nodes[:n]
		return c, nil
	}
	leaves, err := s.closest(t, n)
	if err != nil {
		return nil, err
	}
	segment := 1
	if t.Kind == topology.Tree {
		c.Sbatch = append(c.Sbatch, fmt.Sprint("--switches=", len(leaves)))
	} else {
		if segment = s.segment(t, leaves, n); segment > 1 {
			c.Sbatch = append(c.Sbatch, fmt.Sprint("--segment=", segment))
		}
		// Asking for whole blocks where some of their nodes are busy would only make the job wait.
		if !slices.ContainsFunc(leaves, func(u *topology.Unit) bool { return len(s.onLeaf[u]) < len(u.Nodes) }) {
			c.Sbatch = append(c.Sbatch, "--exclusive=topo")
		}
	}
	taken := s.deal(leaves, n, segment)
	for _, leaf := range s.leaves {
		if taken[leaf] > 0 {
			c.Leaves = append(c.Leaves, leaf.Name)
			c.Nodes = append(c.Nodes, s.onLeaf[leaf][:taken[leaf]]...)
		}
	}
	return c, nil
}

func (s *layout) closest(t *topology.Topology, n int) ([]*topology.Unit, error) {
	var best []*topology.Unit
	var bestCost [3]int
	most := 0
	for _, d := range s.domains(t) {
		leaves := slices.Clone(d.leaves)
		slices.SortStableFunc(leaves, func(a, b *topology.Unit) int { return cmp.Compare(len(s.onLeaf[b]), len(s.onLeaf[a])) })
		needed, room := 0, 0
		for _, leaf := range leaves {
			if room < n {
				needed++
			}
			room += len(s.onLeaf[leaf])
		}
		most = max(most, room)
		if cost := [3]int{d.level, needed, room}; room >= n && (best == nil || slices.Compare(cost[:], bestCost[:]) < 0) {
			best, bestCost = leaves[:needed], cost
		}
	}
	if best == nil {
		return nil, fmt.Errorf("cannot choose %d nodes: the topology joins at most %d of these", n, most)
	}
	return best, nil
}

func (s *layout) domains(t *topology.Topology) (domains []domain) {
	if t.Kind == topology.Tree {
		under := map[*topology.Unit][]*topology.Unit{}
		for _, leaf := range s.leaves {
			for _, u := range topology.Above(leaf) {
				under[u] = append(under[u], leaf)
			}
		}
		for _, u := range t.Units {
			domains = append(domains, domain{u.Level, under[u]})
		}
		return domains
	}
	for run := 1; run < len(t.Units); run *= 2 {
		if run == 1 || t.Kind == topology.Block && (t.BlockSizes == nil || slices.Contains(t.BlockSizes, run*t.BlockSizes[0])) {
			for blocks := range slices.Chunk(t.Units, run) {
				domains = append(domains, domain{run, blocks})
			}
		}
	}
	return append(domains, domain{len(t.Units), t.Units})
}

// segment is the largest part of a job that divides it, fits a base block, and of which the leaves hold enough.
func (s *layout) segment(t *topology.Topology, leaves []*topology.Unit, n int) int {
	size := min(n, len(s.onLeaf[leaves[0]]))
	if t.BlockSizes != nil {
		size = min(size, t.BlockSizes[0])
	}
	for ; size > 1; size-- {
		room := 0
		for i := 0; n%size == 0 && i < len(leaves); i++ {
			room += len(s.onLeaf[leaves[i]]) / size * size
		}
		if room >= n {
			break
		}
	}
	return size
}

// deal spreads n nodes over leaves that have room for them, a segment at a time and in turn.
func (s *layout) deal(leaves []*topology.Unit, n, segment int) map[*topology.Unit]int {
	taken := map[*topology.Unit]int{}
	for open := slices.Clone(leaves); n > 0; {
		open = slices.DeleteFunc(open, func(u *topology.Unit) bool { return taken[u]+segment > len(s.onLeaf[u]) })
		for _, leaf := range open[:min(len(open), n/segment)] {
			taken[leaf], n = taken[leaf]+segment, n-segment
		}
	}
	return taken
}
