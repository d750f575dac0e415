package format

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/braid-collectives/braid/internal/site/topology"
	"github.com/braid-collectives/braid/internal/site/topology/placement"
	"github.com/braid-collectives/braid/internal/text/hostlist"
)

// A Report is a topology, and what has been worked out on it.
type Report struct {
	Topology *topology.Topology
	Map      *topology.SwitchMap // may be nil, like the next two
	Choice   *placement.Choice
	Plan     *placement.Plan
}

// switchd returns the addresses of a unit's switchd and the names of its peers, if it has one.
func (r Report) switchd(u *topology.Unit) (addresses, peers []string) {
	if r.Map == nil || r.Map.Addresses(u.Name) == nil {
		return nil, nil
	}
	return r.Map.Addresses(u.Name), r.Map.Peers(r.Topology, u)
}

type jsonUnit struct {
	Name      string   `json:"name"`
	Children  []string `json:"children"`
	Nodes     []string `json:"nodes"`
	Addresses []string `json:"addresses,omitempty"`
	Peers     []string `json:"peers,omitempty"`
}

// JSON writes the report with its hostlists expanded and its units in file order.
func (r Report) JSON() (string, error) {
	t := r.Topology
	units := make([]jsonUnit, len(t.Units))
	for i, u := range t.Units {
		units[i] = jsonUnit{Name: u.Name, Children: topology.Names(u.Children), Nodes: append([]string{}, u.Nodes...)}
		units[i].Addresses, units[i].Peers = r.switchd(u)
	}
	text, err := json.MarshalIndent(struct {
		Kind       topology.Kind     `json:"kind"`
		Units      []jsonUnit        `json:"units"`
		BlockSizes []int             `json:"block_sizes,omitempty"`
		Best       *placement.Choice `json:"best,omitempty"`
		Plan       *placement.Plan   `json:"plan,omitempty"`
	}{t.Kind, units, t.BlockSizes, r.Choice, r.Plan}, "", "  ")
	return string(text) + "\n", err
}

// Graphviz draws the units, with one box for the nodes of a leaf. With a plan, it labels each link that is used
// with Braid's load and a ring's. Names have no quotes or backslashes, so they need no escaping.
func (r Report) Graphviz() string {
	loads, used := map[string]string{}, map[string][]string{}
	if r.Plan != nil {
		for _, l := range r.Plan.Links {
			key := l.From
			if l.Host {
				key = strings.Join(l.To, "") + ",nodes"
			}
			loads[key] = fmt.Sprintf(` [label="%.2f (ring %.2f)", penwidth=2]`, l.Loads.Merged, l.Loads.Ring)
		}
		for _, g := range r.Plan.Groups {
			used[g.Leaf] = g.Nodes
		}
	}
	var b strings.Builder
	b.WriteString("graph topology {\n  node [shape=box];\n")
	for _, u := range r.Topology.Units {
		fmt.Fprintf(&b, "  \"%s\" [style=rounded];\n", u.Name)
		for _, child := range u.Children {
			fmt.Fprintf(&b, "  \"%s\" -- \"%s\"%s;\n", u.Name, child.Name, loads[child.Name])
		}
		if u.Nodes != nil {
			label := cmp.Or(hostlist.Fold(used[u.Name]), hostlist.Fold(u.Nodes))
			fmt.Fprintf(&b, "  \"%s,nodes\" [label=\"%s\"];\n  \"%[1]s\" -- \"%[1]s,nodes\"%[3]s;\n", u.Name, wrap(label), loads[u.Name+",nodes"])
		}
	}
	return b.String() + "}\n"
}

// wrap breaks a label after commas, and keeps its first few lines.
func wrap(list string) string {
	const width, height = 32, 6
	lines := []string{""}
	for item := range strings.SplitAfterSeq(list, ",") {
		if len(lines[len(lines)-1]) >= width {
			if len(lines) == height {
				return strings.Join(append(lines, "..."), `\n`)
			}
			lines = append(lines, "")
		}
		lines[len(lines)-1] += item
	}
	return strings.Join(lines, `\n`)
}
