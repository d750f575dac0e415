package topology

import (
	"errors"
	"io"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/braid-collectives/braid/internal/text/spelling"
)

// readYAML reads topology.yaml. YAML forbids indenting with tabs, but every key has only one place in this
// format, so a width of tab that makes sense of the file is the right one.
func (f *File) readYAML(text string) error {
	if marks(text) > maxMarks {
		return position{file: f.Path}.errorf("more than %d keys, items and commas, which is the limit in YAML: write lists as ranges, or use topology.conf", maxMarks)
	}
	clean := *f
	err := f.readDocument(text)
	tab := tabbed.FindStringIndex(text)
	if err == nil || tab == nil {
		return err
	}
	at := position{f.Path, lineAt(text, tab[0])}
	for _, width := range []int{2, 4, 8} {
		if *f = clean; f.readDocument(expandTabs(text, width)) == nil {
			f.warnf(at, "YAML forbids indenting with tabs, so Slurm will refuse this file")
			return nil
		}
	}
	return at.errorf("YAML forbids indenting with tabs: use spaces")
}

// maxMarks bounds the parser's work, which is some hundred bytes of memory for each value however short.
const maxMarks = 1 << 19

// marks counts what could begin a value.
func marks(text string) (n int) {
	for i := range len(text) {
		switch text[i] {
		case ',', '[', '{':
			n++
		case '-', ':', '?':
			if i+1 == len(text) || text[i+1] <= ' ' {
				n++
			}
		}
	}
	return n
}

var (
	tabbed    = regexp.MustCompile(`(?m)^[ -]*\t[-\t ]*`)
	yamlError = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)
)

func expandTabs(text string, width int) string {
	return tabbed.ReplaceAllStringFunc(text, func(indent string) string {
		var b []byte
		for _, c := range []byte(indent) {
			if c == '\t' {
				b = append(b, "        "[:width-len(b)%width]...)
			} else {
				b = append(b, c)
			}
		}
		return string(b)
	})
}

func (f *File) readDocument(text string) error {
	var root *yaml.Node
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return f.readEntries(root)
		case err != nil:
			return f.syntaxError(err)
		case len(document.Content) == 0 || absent(document.Content[0]):
		case root != nil:
			return f.at(&document).errorf("a second document begins: all topologies go in one list")
		default:
			root = document.Content[0]
		}
	}
}

func (f *File) syntaxError(err error) error {
	at, message := position{f.Path, 1}, err.Error()
	if m := yamlError.FindStringSubmatch(message); m != nil {
		line, _ := strconv.Atoi(m[1])
		at.line, message = max(line, 1), message[len(m[0]):]
	}
	return at.errorf("not valid YAML: %.200s", message)
}

func (f *File) at(n *yaml.Node) position { return position{f.Path, n.Line} }

func (f *File) readEntries(root *yaml.Node) error {
	if absent(root) {
		return position{file: f.Path}.errorf("no topology is defined")
	}
	if _, err := f.weigh(root, map[*yaml.Node]int{}); err != nil {
		return err
	}
	if root.Kind != yaml.SequenceNode {
		return f.at(root).errorf("want a list of entries that begin with \"- topology:\", or the output of `kubectl get nodes -o json`")
	}
	taken := map[string]position{}
	for _, entry := range root.Content {
		if err := f.readEntry(entry, taken); err != nil {
			return err
		}
	}
	return nil
}

// weigh returns about how long a node would be with its aliases written out, without writing them out.
func (f *File) weigh(n *yaml.Node, anchored map[*yaml.Node]int) (int, error) {
	weight := 1 + len(n.Value)
	if n.Alias != nil {
		if weight = anchored[n.Alias]; weight == 0 {
			return 0, f.at(n).errorf("alias %.40q is inside what it stands for", n.Value)
		}
	}
	for _, child := range n.Content {
		more, err := f.weigh(child, anchored)
		if err != nil {
			return 0, err
		}
		if weight += more; weight > maxBytes {
			return 0, f.at(child).errorf("with its aliases written out the file is longer than %d MiB, which is the limit", maxBytes>>20)
		}
	}
	if n.Anchor != "" {
		anchored[n] = weight
	}
	return weight, nil
}

func (f *File) readEntry(entry *yaml.Node, taken map[string]position) error {
	keys, err := f.mapping(entry)
	if err != nil {
		return err
	}
	t, at := new(Topology), f.at(entry)
	if t.Name, err = f.scalar(keys["topology"]); err != nil {
		return err
	}
	if t.Name == "" {
		return at.errorf("this entry has no name: begin it with \"- topology: NAME\"")
	}
	if first, twice := taken[t.Name]; twice {
		return at.errorf("topology %.80q is already defined, at %v", t.Name, first)
	}
	taken[t.Name] = at
	if t.Default, err = f.boolean(keys["cluster_default"]); err != nil {
		return err
	}
	maps.DeleteFunc(keys, func(key string, n *yaml.Node) bool {
		return key == "topology" || key == "cluster_default" || absent(n) && (key != "flat" || n.Kind != yaml.MappingNode)
	})
	if flat := keys["flat"]; flat != nil && flat.Kind != yaml.MappingNode {
		if yes, err := f.boolean(flat); err != nil {
			return err
		} else if !yes {
			delete(keys, "flat")
		}
	}
	kinds := slices.Sorted(maps.Keys(keys))
	if len(kinds) != 1 || kinds[0] != "flat" && keys[kinds[0]].Kind != yaml.MappingNode {
		return at.errorf("topology %.80q must have one of tree, block, ring and flat, but has %.40q", t.Name, kinds)
	}
	t.Kind = Kind(kinds[0])
	meant := spelling.Nearest(strings.TrimSuffix(kinds[0], "s"), []string{string(Tree), string(Block), string(Ring), string(Flat)})
	if meant != "" && !t.Kind.Usable() { // a kind that is far from these may be a newer Slurm's
		return at.errorf("topology %.80q is of the unknown kind %q%s", t.Name, t.Kind, spelling.Hint(meant))
	}
	specs, err := f.readUnits(t, keys[kinds[0]])
	if err != nil {
		return err
	}
	return f.add(t, at, specs)
}

// layouts gives each kind's keys, of which the first holds its units, and the keys of a unit, its name's first.
var layouts = map[Kind]struct{ body, unit []string }{
	Tree:  {[]string{"switches"}, []string{"switch", "children", "nodes"}},
	Block: {[]string{"blocks", "block_sizes"}, []string{"block", "nodes"}},
	Ring:  {[]string{"rings"}, []string{"ring", "nodes"}},
}

func (f *File) readUnits(t *Topology, body *yaml.Node) (specs []Spec, err error) {
	layout, known := layouts[t.Kind]
	if !known {
		return nil, nil
	}
	keys, err := f.mapping(body, layout.body...)
	if err != nil {
		return nil, err
	}
	if sizes := keys["block_sizes"]; sizes != nil {
		list, err := f.list(sizes)
		if err != nil {
			return nil, err
		}
		if t.BlockSizes, err = parseBlockSizes(f.at(sizes), list); err != nil {
			return nil, err
		}
	}
	units := keys[layout.body[0]]
	if absent(units) {
		return nil, nil
	}
	if units.Kind != yaml.SequenceNode {
		return nil, f.at(units).errorf("%s must be a list, each item beginning with \"- %s:\"", layout.body[0], layout.unit[0])
	}
	specs = make([]Spec, len(units.Content))
	for i, unit := range units.Content {
		if specs[i], err = f.readUnit(unit, layout.unit); err != nil {
			return nil, err
		}
	}
	return specs, nil
}

func (f *File) readUnit(unit *yaml.Node, known []string) (s Spec, err error) {
	keys, err := f.mapping(unit, known...)
	if err != nil {
		return s, err
	}
	s.at = f.at(unit)
	if s.Name, err = f.scalar(keys[known[0]]); err != nil {
		return s, err
	}
	if s.Children, err = f.hostlist(keys["children"]); err != nil {
		return s, err
	}
	s.Nodes, err = f.hostlist(keys["nodes"])
	return s, err
}

func resolve(n *yaml.Node) *yaml.Node {
	if n.Alias != nil {
		return n.Alias
	}
	return n
}

func absent(n *yaml.Node) bool {
	return n == nil || n.Tag == "!!null" || (n.Kind == yaml.MappingNode || n.Kind == yaml.SequenceNode) && len(n.Content) == 0
}

// mapping returns values by their keys in lower case. If any keys are given as known, there may be no others.
func (f *File) mapping(n *yaml.Node, known ...string) (map[string]*yaml.Node, error) {
	if n = resolve(n); n.Kind != yaml.MappingNode {
		return nil, f.at(n).errorf("want \"key: value\" here, with a blank after the colon")
	}
	values := map[string]*yaml.Node{}
	for pair := range slices.Chunk(n.Content, 2) {
		key := strings.ToLower(pair[0].Value)
		switch {
		case known != nil && !slices.Contains(known, key):
			return nil, f.at(pair[0]).errorf("unknown key %.40q, where %s may stand", pair[0].Value, strings.Join(known, ", "))
		case values[key] != nil:
			return nil, f.at(pair[0]).errorf("%.40q is given twice: is a \"- \" missing?", pair[0].Value)
		}
		values[key] = resolve(pair[1])
	}
	return values, nil
}

// scalar returns a value as it was written, so that 007 stays a name.
func (f *File) scalar(n *yaml.Node) (string, error) {
	if absent(n) {
		return "", nil
	}
	if n = resolve(n); n.Kind != yaml.ScalarNode {
		return "", f.at(n).errorf("want a single value here")
	}
	return strings.TrimSpace(n.Value), nil
}

func (f *File) boolean(n *yaml.Node) (bool, error) {
	value, err := f.scalar(n)
	switch strings.ToLower(value) {
	case "true", "yes", "y", "on", "1":
		return true, nil
	case "", "false", "no", "n", "off", "0":
		return false, err
	}
	return false, f.at(n).errorf("%.40q is neither true nor false", value)
}

// list returns a value, or a sequence of them joined by commas.
func (f *File) list(n *yaml.Node) (string, error) {
	if n == nil || n.Kind != yaml.SequenceNode {
		return f.scalar(n)
	}
	items := make([]string, len(n.Content))
	for i, item := range n.Content {
		var err error
		if items[i], err = f.scalar(item); err != nil {
			return "", err
		}
	}
	return strings.Join(items, ","), nil
}

func (f *File) hostlist(n *yaml.Node) ([]string, error) {
	list, err := f.list(n)
	if err != nil || list == "" {
		return nil, err
	}
	return f.expand(f.at(n), list)
}
