package placement

import (
	"fmt"
	"math/bits"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/site/topology"
	"github.com/braid-collectives/braid/internal/text/hostlist"
)

func parse(t *testing.T, text string) *topology.Topology {
	f, err := topology.Read("f", strings.NewReader(text), nil)
	require.NoError(t, err)
	return f.Default()
}

func expand(t *testing.T, list string) []string {
	names, err := hostlist.Expand(list)
	require.NoError(t, err)
	return names
}

func TestLoadsOnAClos(t *testing.T) {
	text := "SwitchName=s0 Switches=l[0-7]\nSwitchName=s1 Switches=l[0-7]\n"
	for leaf := range 8 {
		text += fmt.Sprintf("SwitchName=l%d Nodes=n[0-7]-%[1]d\n", leaf)
	}
	p, err := NewPlan(parse(t, text), expand(t, "n[0-7]-[0-7],n0-0"))
	require.NoError(t, err)
	const ring = 2 * 63.0 / 64
	require.Len(t, p.Links, 16)
	assert.Equal(t, Loads{ring, ring, ring, ring, 1}, p.Links[0].Loads)
	assert.Equal(t, Link{"l0", []string{"s0", "s1"}, false, Loads{ring / 2, 8 * ring / 2, 14 / 2, 1.75 / 2, 0.5}}, p.Links[8])
	assert.Equal(t, Loads{ring, 4 * ring, 7, ring, 1}, p.Busiest)
}

// uneven has leaves of several sizes at several depths, and two roots.
const uneven = `
SwitchName=a Nodes=n[0-3]
SwitchName=b Nodes=n[4-5]
SwitchName=c Nodes=n[6-8]
SwitchName=d Nodes=n9
SwitchName=e Nodes=n[10-11]
SwitchName=ab Switches=a,b
SwitchName=cd Switches=c,d
SwitchName=top Switches=ab,cd,e
SwitchName=apart Nodes=n[12-13]`

// The formulas against sending every partial and result, hop by hop.
func TestLoadsAreWhatTheMessagesAddUpTo(t *testing.T) {
	tree, random := parse(t, uneven), rand.New(rand.NewPCG(1, 2))
	for range 50 {
		nodes := expand(t, "n[0-15]")
		random.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
		nodes = nodes[:2+random.IntN(15)]
		p, err := NewPlan(tree, nodes)
		require.NoError(t, err)
		var groups [][]string
		for _, g := range p.Groups {
			groups = append(groups, g.Nodes)
		}
		alone := slices.Collect(slices.Chunk(nodes, 1))
		groups = slices.AppendSeq(groups, slices.Chunk(p.Unplaced, 1))
		ring, listed, direct, merged := ringTraffic(tree, slices.Concat(groups...)), ringTraffic(tree, nodes), traffic(tree, alone), traffic(tree, groups)
		counted := 0
		for _, l := range p.Links {
			for _, from := range expand(t, l.From) {
				got := []float64{l.Loads.Ring, l.Loads.ListedRing, l.Loads.Direct, l.Loads.Merged}
				require.InDeltaSlice(t, []float64{ring[from], listed[from], direct[from], merged[from]}, got, 1e-9, "%s among %v", from, nodes)
				counted++
			}
		}
		require.Len(t, direct, counted)
	}
}

// tally is the tensors that go up from each node and unit.
type tally map[string]float64

func (up tally) send(tree *topology.Topology, from, to string, tensors float64) {
	if from == to {
		return
	}
	up[from] += tensors
	for _, u := range topology.Above(tree.Leaves(from)...) {
		if !slices.Contains(topology.Above(tree.Leaves(to)...), u) {
			up[u.Name] += tensors
		}
	}
}

func ringTraffic(tree *topology.Topology, order []string) tally {
	up, n := tally{}, len(order)
	for i := range order {
		up.send(tree, order[i], order[(i+1)%n], float64(2*(n-1))/float64(n))
	}
	return up
}

func traffic(tree *topology.Topology, groups [][]string) tally {
	up, nodes := tally{}, slices.Concat(groups...)
	for _, leader := range nodes {
		for _, group := range groups {
			for _, delegate := range group {
				if slices.Contains(group, leader) {
					delegate = leader
				}
				share := 1 / float64(len(nodes)*len(group))
				up.send(tree, delegate, leader, share)
				up.send(tree, leader, delegate, share)
				for _, node := range group {
					up.send(tree, node, delegate, share)
					up.send(tree, delegate, node, share)
				}
			}
		}
	}
	return up
}

func TestBest(t *testing.T) {
	const blocks = "BlockName=b0 Nodes=n[0-5]\nBlockName=b1 Nodes=n[6-11]\nBlockName=b2 Nodes=n[12-17]\nBlockName=b3 Nodes=n[18-23]\n"
	for _, c := range []struct {
		text, free string
		n          int
		want       string
	}{
		{uneven, "n[0-13]", 3, "n[6-8] --nodes=3 --switches=1"},
		{uneven, "n[0-13]", 5, "n[0-2,4-5] --nodes=5 --switches=2"},
		{uneven, "n[0-13]", 7, "n[0-3,6-8] --nodes=7 --switches=2"},
		{uneven, "n[0-13]", 13, "cannot choose 13 nodes: the topology joins at most 12 of these"},
		{uneven, "n[0-1,1]", 3, "cannot choose 3 out of 2 nodes"},
		{blocks, "n[1-23]", 5, "n[1-5] --nodes=5 --segment=5"},
		{blocks, "n[0-23]", 8, "n[0-3,6-9] --nodes=8 --segment=4 --exclusive=topo"},
		{blocks, "n[0-23]", 7, "n[0-3,6-8] --nodes=7 --exclusive=topo"},
		{blocks + "BlockSizes=6,12", "n[6-22]", 10, "n[12-16,18-22] --nodes=10 --segment=5"},
		{blocks + "BlockSizes=6,24", "n[6-22]", 10, "n[6-10,12-16] --nodes=10 --segment=5 --exclusive=topo"},
		{"- {topology: t, flat: true}", "b,a,c", 2, "b,a --nodes=2"},
	} {
		choice, err := Best(parse(t, c.text), expand(t, c.free), c.n)
		if err != nil {
			assert.EqualError(t, err, c.want)
		} else {
			assert.Equal(t, c.want, hostlist.Fold(choice.Nodes)+" "+strings.Join(choice.Sbatch, " "))
		}
	}
}

func TestNoChoiceIsCloserThanTheBest(t *testing.T) {
	tree, free := parse(t, uneven), expand(t, "n[1-11]")
	cost := func(nodes []string) int {
		under, leaves, level := map[*topology.Unit]int{}, 0, 9
		for _, node := range nodes {
			for _, u := range topology.Above(tree.Leaves(node)...) {
				under[u]++
				if under[u] == 1 && u.Level == 0 {
					leaves++
				}
				if under[u] == len(nodes) {
					level = min(level, u.Level)
				}
			}
		}
		return 100*level + leaves
	}
	least := slices.Repeat([]int{1000}, len(free)+1)
	for set := uint(1); set < 1<<len(free); set++ {
		var nodes []string
		for rest := set; rest != 0; rest &= rest - 1 {
			nodes = append(nodes, free[bits.TrailingZeros(rest)])
		}
		least[len(nodes)] = min(least[len(nodes)], cost(nodes))
	}
	for n := 1; n <= len(free); n++ {
		choice, err := Best(tree, free, n)
		require.NoError(t, err)
		require.Len(t, choice.Nodes, n)
		assert.Subset(t, free, choice.Nodes)
		assert.Equal(t, least[n], cost(choice.Nodes), n)
	}
}
