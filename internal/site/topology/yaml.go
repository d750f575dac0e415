package topology

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/braid-collectives/braid/internal/text/spelling"
)

// The three levels of topology.yaml. A yaml.Node is decoded in a step of its own, so that errors have its line.
type (
	yamlEntry struct {
		Name    string               `yaml:"topology"`
		Default yaml.Node            `yaml:"cluster_default"`
		Kinds   map[string]yaml.Node `yaml:",inline"`
	}
	yamlBody struct {
		Switches, Blocks, Rings []yaml.Node
		BlockSizes              yamlList `yaml:"block_sizes"`
	}
	yamlUnit struct {
		Switch, Block, Ring string
		Children, Nodes     yamlList
	}
)

// kindKeys has the keys that each kind allows in its yamlBody and its yamlUnits.
var kindKeys = map[Kind]struct{ body, unit []string }{
	Tree:  {[]string{"switches"}, []string{"switch", "children", "nodes"}},
	Block: {[]string{"blocks", "block_sizes"}, []string{"block", "nodes"}},
	Ring:  {[]string{"rings"}, []string{"ring", "nodes"}},
}

// A yamlList is written as one value, or as a sequence of them.
type yamlList struct {
	text string // joined by commas
	line int
}

func (l *yamlList) UnmarshalYAML(n *yaml.Node) error {
	l.line = n.Line
	if n.Kind != yaml.SequenceNode {
		return n.Decode(&l.text)
	}
	var items []string
	err := n.Decode(&items)
	l.text = strings.Join(items, ",")
	return err
}

func (f *File) readYAML(text string) error {
	root, err := f.parseYAML(text)
	switch {
	case err != nil:
		return err
	case absent(root):
		return position{file: f.Path}.errorf("no topology is defined")
	case root.Kind != yaml.SequenceNode:
		return f.at(root).errorf("want a list of entries that begin with \"- topology:\", or the output of `kubectl get nodes -o json`")
	}
	taken := map[string]position{}
	for _, n := range root.Content {
		var entry yamlEntry
		if err := f.decode(n, &entry); err != nil {
			return err
		}
		if first, twice := taken[entry.Name]; twice {
			return f.at(n).errorf("topology %.80q is already defined, at %v", entry.Name, first)
		}
		taken[entry.Name] = f.at(n)
		if err := f.readEntry(f.at(n), entry); err != nil {
			return err
		}
	}
	return nil
}

func (f *File) readEntry(at position, entry yamlEntry) (err error) {
	if entry.Name == "" {
		return at.errorf("this entry has no name: begin it with \"- topology: NAME\"")
	}
	t := &Topology{Name: entry.Name}
	if t.Default, err = f.boolean(entry.Default); err != nil {
		return err
	}
	if flat := entry.Kinds["flat"]; flat.Kind != yaml.MappingNode {
		if yes, err := f.boolean(flat); err != nil {
			return err
		} else if !yes {
			delete(entry.Kinds, "flat")
		}
	}
	kinds := slices.Sorted(maps.Keys(entry.Kinds))
	if len(kinds) != 1 || kinds[0] != "flat" && entry.Kinds[kinds[0]].Kind != yaml.MappingNode {
		return at.errorf("topology %.80q must have one of tree, block, ring and flat, but has %.40q", t.Name, kinds)
	}
	t.Kind = Kind(kinds[0])
	meant := spelling.Nearest(strings.TrimSuffix(kinds[0], "s"), []string{string(Tree), string(Block), string(Ring), string(Flat)})
	if meant != "" && !t.Kind.Usable() { // a kind that is far from these may be a newer Slurm's
		return at.errorf("topology %.80q is of the unknown kind %q%s", t.Name, t.Kind, spelling.Hint(meant))
	}
	specs, err := f.readUnits(t, entry.Kinds[kinds[0]])
	if err != nil {
		return err
	}
	return f.add(t, at, specs)
}

func (f *File) readUnits(t *Topology, n yaml.Node) (specs []Spec, err error) {
	keys, hasUnits := kindKeys[t.Kind]
	if !hasUnits {
		return nil, nil
	}
	var body yamlBody
	if err := f.decode(&n, &body, keys.body...); err != nil {
		return nil, err
	}
	if t.BlockSizes, err = parseBlockSizes(position{f.Path, body.BlockSizes.line}, body.BlockSizes.text); err != nil {
		return nil, err
	}
	for _, n := range slices.Concat(body.Switches, body.Blocks, body.Rings) {
		var unit yamlUnit
		if err := f.decode(&n, &unit, keys.unit...); err != nil {
			return nil, err
		}
		s := Spec{Name: cmp.Or(unit.Switch, unit.Block, unit.Ring), at: f.at(&n)}
		if s.Children, err = f.expand(position{f.Path, unit.Children.line}, unit.Children.text); err != nil {
			return nil, err
		}
		if s.Nodes, err = f.expand(position{f.Path, unit.Nodes.line}, unit.Nodes.text); err != nil {
			return nil, err
		}
		specs = append(specs, s)
	}
	return specs, nil
}

// boolean takes more spellings than the library does.
func (f *File) boolean(n yaml.Node) (bool, error) {
	if n.Content != nil {
		return false, f.at(&n).errorf("want a single value here")
	}
	switch strings.ToLower(n.Value) {
	case "true", "yes", "y", "on", "1":
		return true, nil
	case "", "false", "no", "n", "off", "0":
		return false, nil
	}
	return false, f.at(&n).errorf("%.40q is neither true nor false", n.Value)
}
