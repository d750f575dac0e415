package topology

import (
	"slices"
	"strings"
)

// A heading is a key that begins a unit of topology.conf.
type heading struct {
	kind Kind
	keys []string // that may follow
}

// Level, the indexes, BlockSize, RingSize and AggregatedBlock are only in the output of `scontrol show topology`.
var headings = map[string]heading{
	"switchname":      {Tree, []string{"Nodes", "Switches", "LinkSpeed", "Level"}},
	"blockname":       {Block, []string{"Nodes", "BlockIndex", "BlockSize"}},
	"aggregatedblock": {Block, []string{"Nodes", "BlockIndex", "BlockSize"}},
	"ringname":        {Ring, []string{"Nodes", "RingIndex", "RingSize"}},
	"blocksizes":      {Block, nil},
}

type confReader struct {
	file            *File
	topology        Topology
	specs           []Spec
	kindAt, sizesAt position
	shownSizes      []string
}

func (f *File) readConf(text string) error {
	c := &confReader{file: f}
	lines := lineReader{take: c.line}
	if err := lines.read(f.Path, text, nil); err != nil {
		return err
	}
	f.Sources = append(f.Sources, lines.included...)
	if c.topology.Kind == "" {
		return position{file: f.Path}.errorf("no switch, block or ring is defined")
	}
	if c.topology.BlockSizes == nil {
		// The sizes that scontrol shows are a help where they make sense, and no reason to refuse the rest.
		c.topology.BlockSizes, _ = parseBlockSizes(c.kindAt, strings.Join(c.shownSizes, ","))
	}
	return f.add(&c.topology, c.kindAt, c.specs)
}

func (c *confReader) line(at position, line string) error {
	all, err := pairs(line)
	if err != nil {
		return at.errorf("%w", err)
	}
	for len(all) > 0 {
		n := 1
		for n < len(all) && headings[strings.ToLower(all[n].key)].kind == "" {
			n++
		}
		if err := c.record(at, all[0], all[1:n]); err != nil {
			return err
		}
		all = all[n:]
	}
	return nil
}

func (c *confReader) record(at position, head pair, rest []pair) error {
	key := strings.ToLower(head.key)
	h, known := headings[key]
	switch {
	case !known:
		return at.errorf("a line begins with SwitchName, BlockName, BlockSizes, RingName or Include, not with %.40q", head.key)
	case c.topology.Kind == "":
		c.topology.Kind, c.kindAt = h.kind, at
	case c.topology.Kind != h.kind:
		return at.errorf("%s belongs in a %s topology, but %v began a %s: only topology.yaml holds several", head.key, h.kind, c.kindAt, c.topology.Kind)
	}
	values := map[string]string{}
	for _, p := range rest {
		i := slices.IndexFunc(h.keys, func(k string) bool { return strings.EqualFold(k, p.key) })
		if i < 0 {
			return at.errorf("unknown key %.40q after %s", p.key, head.key)
		}
		if _, twice := values[h.keys[i]]; twice {
			c.file.warnf(at, "%s is given twice, and as in Slurm the last counts", h.keys[i])
		}
		values[h.keys[i]] = p.value
	}
	if size, shown := values["BlockSize"]; shown {
		c.shownSizes = append(c.shownSizes, size)
	}
	switch key {
	case "aggregatedblock":
		return nil
	case "blocksizes":
		return c.blockSizes(at, head.value)
	}
	return c.unit(at, head.value, values)
}

func (c *confReader) blockSizes(at position, list string) (err error) {
	if c.sizesAt.line > 0 {
		return at.errorf("BlockSizes is already given, at %v", c.sizesAt)
	}
	c.sizesAt = at
	c.topology.BlockSizes, err = parseBlockSizes(at, list)
	return err
}

func (c *confReader) unit(at position, name string, values map[string]string) (err error) {
	if values["Level"] != "" && values["Switches"] != "" || values["Nodes"] == "(null)" {
		delete(values, "Nodes") // scontrol lists the nodes under every switch, not only those on it
	}
	if len(c.specs) == maxUnits {
		return at.errorf("%w", errTooManyUnits)
	}
	s := Spec{Name: name, at: at}
	if s.Children, err = c.file.expand(at, values["Switches"]); err != nil {
		return err
	}
	s.Nodes, err = c.file.expand(at, values["Nodes"])
	c.specs = append(c.specs, s)
	return err
}
