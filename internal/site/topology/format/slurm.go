// Package format writes topologies: for Slurm, for other programs and for people.
package format

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/braid-collectives/braid/internal/site/topology"
	"github.com/braid-collectives/braid/internal/text/hostlist"
)

func fold(units []*topology.Unit) string { return hostlist.Fold(topology.Names(units)) }

func commas(numbers []int) string {
	texts := make([]string, len(numbers))
	for i, n := range numbers {
		texts[i] = strconv.Itoa(n)
	}
	return strings.Join(texts, ",")
}

// Conf writes a topology.conf.
func Conf(t *topology.Topology) (string, error) {
	key := map[topology.Kind]string{topology.Tree: "SwitchName", topology.Block: "BlockName", topology.Ring: "RingName"}[t.Kind]
	if key == "" {
		return "", fmt.Errorf("a topology.conf cannot hold a %s topology", t.Kind)
	}
	var b strings.Builder
	for _, u := range t.Units {
		if strings.Contains(u.Name, " ") {
			fmt.Fprintf(&b, `%s="%s"`, key, u.Name)
		} else {
			fmt.Fprintf(&b, "%s=%s", key, u.Name)
		}
		if u.Children != nil {
			b.WriteString(" Switches=" + fold(u.Children))
		} else if u.Nodes != nil {
			b.WriteString(" Nodes=" + hostlist.Fold(u.Nodes))
		}
		b.WriteByte('\n')
	}
	if t.BlockSizes != nil {
		b.WriteString("BlockSizes=" + commas(t.BlockSizes) + "\n")
	}
	return b.String(), nil
}

type yamlEntry struct {
	Topology string   `yaml:"topology"`
	Default  bool     `yaml:"cluster_default"`
	Flat     bool     `yaml:"flat,omitempty"`
	Tree     yamlBody `yaml:"tree,omitempty"`
	Block    yamlBody `yaml:"block,omitempty"`
	Ring     yamlBody `yaml:"ring,omitempty"`
}

type yamlBody struct {
	BlockSizes []int      `yaml:"block_sizes,omitempty"`
	Switches   []yamlUnit `yaml:"switches,omitempty"`
	Blocks     []yamlUnit `yaml:"blocks,omitempty"`
	Rings      []yamlUnit `yaml:"rings,omitempty"`
}

type yamlUnit struct {
	Switch   string `yaml:"switch,omitempty"`
	Block    string `yaml:"block,omitempty"`
	Ring     string `yaml:"ring,omitempty"`
	Children string `yaml:"children,omitempty"`
	Nodes    string `yaml:"nodes,omitempty"`
}

// YAML writes a topology.yaml. A topology on its own is the default.
func YAML(topologies ...*topology.Topology) (string, error) {
	entries := make([]yamlEntry, len(topologies))
	for i, t := range topologies {
		if !t.Kind.Usable() {
			return "", fmt.Errorf("topology %q is of the kind %.40q, which Braid cannot write: choose another by name", t.Name, t.Kind)
		}
		e := &entries[i]
		e.Topology = cmp.Or(t.Name, "default")
		e.Default = t.Default || len(topologies) == 1
		e.Flat = t.Kind == topology.Flat
		e.Block.BlockSizes = t.BlockSizes
		for _, u := range t.Units {
			nodes := hostlist.Fold(u.Nodes)
			switch t.Kind {
			case topology.Block:
				e.Block.Blocks = append(e.Block.Blocks, yamlUnit{Block: u.Name, Nodes: nodes})
			case topology.Ring:
				e.Ring.Rings = append(e.Ring.Rings, yamlUnit{Ring: u.Name, Nodes: nodes})
			default:
				e.Tree.Switches = append(e.Tree.Switches, yamlUnit{Switch: u.Name, Children: fold(u.Children), Nodes: nodes})
			}
		}
	}
	var b strings.Builder
	encoder := yaml.NewEncoder(&b)
	encoder.SetIndent(2)
	if err := encoder.Encode(entries); err != nil {
		return "", err
	}
	err := encoder.Close()
	return b.String(), err
}
