package survey

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/braid-collectives/braid/internal/site/topology"
	"github.com/braid-collectives/braid/internal/text/hostlist"
	"github.com/braid-collectives/braid/wire"
)

const source = "the fabric"

// Tree arranges switches by their distance from those that have had ranks, which are the leaves. Links within a
// level have no place in a tree: where no switch is then above all leaves, a root is added.
func Tree(switches []Switch) (*topology.File, error) {
	level := levels(switches)
	if len(level) == 0 {
		return nil, errors.New("no rank has used this fabric since its switches started, so they know no nodes: run a job on all nodes first")
	}
	switches = slices.DeleteFunc(slices.Clone(switches), func(s Switch) bool { _, joined := level[s.ID]; return !joined })
	slices.SortFunc(switches, func(a, b Switch) int {
		return cmp.Or(level[a.ID]-level[b.ID], hostlist.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID))
	})
	namer, names := topology.Namer{}, map[wire.Nonce]string{}
	var specs []topology.Spec
	for _, s := range switches {
		spec := topology.Spec{Name: namer.Unique(listable(s.Name))}
		for _, node := range s.Nodes {
			spec.Nodes = append(spec.Nodes, listable(node))
		}
		for _, id := range s.Neighbours {
			if names[id] != "" && level[id] < level[s.ID] {
				spec.Children = append(spec.Children, names[id])
			}
		}
		slices.SortFunc(spec.Nodes, hostlist.Compare)
		slices.SortFunc(spec.Children, hostlist.Compare)
		names[s.ID] = spec.Name
		specs = append(specs, spec)
	}
	f, err := topology.New(source, topology.Tree, specs)
	if err != nil || spanned(f.Default()) {
		return f, err
	}
	return topology.New(source, topology.Tree, append(specs, topology.Spec{Name: namer.Unique("fabric"), Children: topology.Names(f.Default().Roots())}))
}

func levels(switches []Switch) map[wire.Nonce]int {
	level, neighbours := map[wire.Nonce]int{}, map[wire.Nonce][]wire.Nonce{}
	var queue []wire.Nonce
	for _, s := range switches {
		neighbours[s.ID] = s.Neighbours
		if len(s.Nodes) > 0 {
			level[s.ID] = 0
			queue = append(queue, s.ID)
		}
	}
	for ; len(queue) > 0; queue = queue[1:] {
		for _, id := range neighbours[queue[0]] {
			if _, reached := level[id]; !reached {
				level[id] = level[queue[0]] + 1
				queue = append(queue, id)
			}
		}
	}
	return level
}

// spanned reports whether some switch has every leaf under it. Slurm starts no job across leaves that share none.
func spanned(t *topology.Topology) bool {
	leaves := func(units []*topology.Unit) int {
		return len(slices.DeleteFunc(slices.Clone(units), func(u *topology.Unit) bool { return u.Level > 0 }))
	}
	return slices.ContainsFunc(t.Roots(), func(root *topology.Unit) bool { return leaves(topology.Below(root)) == leaves(t.Units) })
}

// listable makes a name that a hostlist can hold out of any text.
func listable(name string) string {
	name = strings.Map(func(r rune) rune {
		if hostlist.Check("_"+string(r)) != nil {
			return '_'
		}
		return r
	}, name)
	return cmp.Or(strings.TrimLeft(name, "-"), "unnamed")
}
