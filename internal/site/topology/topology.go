// Package topology reads how a cluster is wired: from Slurm's topology.conf and topology.yaml, from the
// variables that srun sets, or from the labels of Kubernetes nodes.
package topology

import (
	"fmt"
	"hash/fnv"
	"slices"
	"strings"

	"github.com/braid-collectives/braid/internal/text/hostlist"
)

// Kind is Slurm's word for the shape of a topology. A file may have others than these.
type Kind string

// The kinds that Braid can use.
const (
	Tree  Kind = "tree"
	Block Kind = "block"
	Ring  Kind = "ring"
	Flat  Kind = "flat"
)

// Usable reports whether Braid can use the kind.
func (k Kind) Usable() bool { return k == Tree || k == Block || k == Ring || k == Flat }

// Noun is what the kind calls a unit.
func (k Kind) Noun() string {
	if k == Tree {
		return "switch"
	}
	return string(k)
}

const (
	maxUnits  = 1 << 17
	maxLevels = 32 // of a tree, and so of every recursion over one
)

var errTooManyUnits = fmt.Errorf("more than %d switches, blocks or rings, which is the limit", maxUnits)

// A Unit is a switch, a block or a ring. One without children is a leaf, and only a leaf has nodes.
type Unit struct {
	Name     string
	Nodes    []string
	Children []*Unit
	Parents  []*Unit
	Level    int // 0 for a leaf, and otherwise one more than its highest child's
}

// A Topology is one view of a cluster. It does not change once it is made.
type Topology struct {
	Name       string // empty where the file has room for only one
	Kind       Kind
	Default    bool
	Units      []*Unit // in file order
	BlockSizes []int   // ascending

	units  map[string]*Unit
	leaves map[string][]*Unit // by node
}

// Unit returns the unit of a name, or nil.
func (t *Topology) Unit(name string) *Unit { return t.units[name] }

// Leaves lists the leaves that a node is on, in file order. It belongs with the nodes of the first.
func (t *Topology) Leaves(node string) []*Unit { return t.leaves[node] }

// Size is the number of nodes.
func (t *Topology) Size() int { return len(t.leaves) }

// Roots lists the units without a parent.
func (t *Topology) Roots() []*Unit {
	return slices.DeleteFunc(slices.Clone(t.Units), func(u *Unit) bool { return len(u.Parents) > 0 })
}

// Below lists some units and all that are under them, each once, depth first.
func Below(units ...*Unit) []*Unit { return walk(units, down) }

// Above lists some units and all that are over them, each once, lowest first.
func Above(units ...*Unit) []*Unit {
	all := walk(units, up)
	slices.SortStableFunc(all, func(a, b *Unit) int { return a.Level - b.Level })
	return all
}

func up(u *Unit) []*Unit   { return u.Parents }
func down(u *Unit) []*Unit { return u.Children }

func walk(from []*Unit, onward func(*Unit) []*Unit) (order []*Unit) {
	seen := map[*Unit]bool{}
	var visit func([]*Unit)
	visit = func(units []*Unit) {
		for _, u := range units {
			if !seen[u] {
				seen[u] = true
				order = append(order, u)
				visit(onward(u))
			}
		}
	}
	visit(from)
	return order
}

// Names lists the names of some units.
func Names(units []*Unit) []string {
	names := make([]string, len(units))
	for i, u := range units {
		names[i] = u.Name
	}
	return names
}

// LeafID is what stands for a leaf on a process's card. It is 0 only for the empty name.
func LeafID(name string) uint64 {
	if name == "" {
		return 0
	}
	h := fnv.New64a()
	h.Write([]byte(name))
	return max(h.Sum64(), 1)
}

// A position is where something was written.
type position struct {
	file string
	line int // 0 for the file as a whole
}

func (p position) String() string {
	if p.line == 0 {
		return p.file
	}
	return fmt.Sprintf("%s:%d", p.file, p.line)
}

func (p position) errorf(format string, args ...any) error {
	return fmt.Errorf("%v: %w", p, fmt.Errorf(format, args...))
}

// A Spec is a unit as somebody describes it.
type Spec struct {
	Name            string
	Children, Nodes []string
	at              position
}

// New makes a topology from what is known of its units, and checks it like a file's. Errors begin with source.
func New(source string, kind Kind, specs []Spec) (*File, error) {
	f, at := &File{Path: source}, position{file: source}
	for i := range specs {
		specs[i].at = at
		for _, node := range specs[i].Nodes {
			if err := hostlist.Check(node); err != nil {
				return nil, at.errorf("node %.80q: %w", node, err)
			}
		}
	}
	return f, f.add(&Topology{Kind: kind}, at, specs)
}

// add gives a topology its units, and adds it to the file if Slurm would accept them.
func (f *File) add(t *Topology, at position, specs []Spec) error {
	if len(specs) == 0 && t.Kind.Usable() && t.Kind != Flat {
		return at.errorf("no %s is defined", t.Kind.Noun())
	}
	if len(specs) > maxUnits {
		return specs[maxUnits].at.errorf("%w", errTooManyUnits)
	}
	nodes := 0
	for _, s := range specs {
		nodes += len(s.Nodes)
	}
	t.units, t.leaves = make(map[string]*Unit, len(specs)), make(map[string][]*Unit, nodes)
	where := make(map[*Unit]position, len(specs))
	for _, s := range specs {
		// A blank is as good as any letter in the name of a unit that no list has to hold.
		if err := hostlist.Check(strings.ReplaceAll(s.Name, " ", "_")); err != nil {
			return s.at.errorf("%s %.80q: %w", t.Kind.Noun(), s.Name, err)
		}
		if first := t.units[s.Name]; first != nil {
			return s.at.errorf("%s %q is already defined, at %v", t.Kind.Noun(), s.Name, where[first])
		}
		if len(s.Children) > 0 && len(s.Nodes) > 0 {
			return s.at.errorf("switch %q has both nodes and child switches: give the nodes a leaf of their own", s.Name)
		}
		u := &Unit{Name: s.Name}
		t.Units = append(t.Units, u)
		t.units[s.Name] = u
		where[u] = s.at
		f.place(t, u, s)
	}
	for i, u := range t.Units {
		for _, name := range specs[i].Children {
			switch child := t.units[name]; {
			case child == nil:
				return where[u].errorf("switch %q lists unknown child %q", u.Name, name)
			case !endsIn(child.Parents, u):
				u.Children, child.Parents = append(u.Children, child), append(child.Parents, u)
			}
		}
	}
	for _, u := range t.Units {
		if err := measure(u, nil, where); err != nil {
			return err
		}
	}
	f.Topologies = append(f.Topologies, t)
	return nil
}

func endsIn(units []*Unit, u *Unit) bool { return len(units) > 0 && units[len(units)-1] == u }

// place puts a leaf's nodes on it, each once.
func (f *File) place(t *Topology, u *Unit, s Spec) {
	var shared []string
	alone := []*Unit{u} // full, so that an append copies it
	for _, node := range s.Nodes {
		switch others := t.leaves[node]; {
		case others == nil:
			t.leaves[node] = alone
		case endsIn(others, u):
			continue
		default:
			t.leaves[node] = append(others, u)
			shared = append(shared, node)
		}
		u.Nodes = append(u.Nodes, node)
	}
	if len(shared) > 0 {
		f.warnf(s.at, "%s %q has %.80s, as an earlier one does; ranks there merge with the first's", t.Kind.Noun(), u.Name, hostlist.Fold(shared))
	}
}

// measure sets a unit's level. The path is the units that wait for it.
func measure(u *Unit, path []*Unit, where map[*Unit]position) error {
	if u.Level > 0 || len(u.Children) == 0 {
		return nil
	}
	if i := slices.Index(path, u); i >= 0 {
		return where[u].errorf("switches form a cycle: %s > %s", strings.Join(Names(path[i:]), " > "), u.Name)
	}
	path = append(path, u)
	level := 0
	for _, child := range u.Children {
		if len(path)+child.Level >= maxLevels {
			return where[path[0]].errorf("switch %q tops more than %d levels, which is the limit", path[0].Name, maxLevels)
		}
		if err := measure(child, path, where); err != nil {
			return err
		}
		level = max(level, child.Level+1)
	}
	u.Level = level
	return nil
}
