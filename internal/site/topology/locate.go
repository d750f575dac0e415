package topology

import (
	"cmp"
	"fmt"
	"log/slog"
	"strings"

	"github.com/braid-collectives/braid/internal/text/hostlist"
)

// A Query is what a process has been told of its place. Any field may be empty.
type Query struct {
	Path      string // of the topology file
	Name      string // of a topology in it
	Node      string
	SwitchMap string // its path
	Host      string // the machine's own name
	Getenv    func(string) string
	Log       *slog.Logger
}

// A Place is where a process is.
type Place struct {
	Node     string
	Leaf     string   // empty if it is unknown
	Switches []string // host:port of the nearest
}

// Locate finds a process's place. A file that it was given must be sound, but need not have its node.
func Locate(q Query) (Place, error) {
	given := cmp.Or(q.Node, q.get("SLURMD_NODENAME"))
	p := Place{Node: cmp.Or(given, q.Host)}
	short, _, _ := strings.Cut(p.Node, ".")
	t, err := q.topology(p.Node, short)
	if err != nil {
		return p, err
	}
	if t.Leaves(p.Node) == nil && t.Leaves(short) != nil {
		p.Node = short
	}
	if leaves := t.Leaves(p.Node); leaves != nil {
		p.Leaf = leaves[0].Name
	} else {
		p.Leaf = leafInAddress(q.get("SLURM_TOPOLOGY_ADDR"), q.get("SLURM_TOPOLOGY_ADDR_PATTERN"), q.get("SLURMD_NODENAME"))
		if len(t.Units) > 0 {
			q.Log.Warn("this node is not in the topology, so its traffic may take longer ways; BRAID_NODE sets its name", "node", p.Node, "file", q.Path)
		}
	}
	if q.SwitchMap == "" {
		return p, nil
	}
	m, err := LoadSwitchMap(q.SwitchMap)
	if err != nil {
		return p, fmt.Errorf("BRAID_SWITCH_MAP: %w", err)
	}
	if q.Path == "" {
		return p, fmt.Errorf("BRAID_SWITCH_MAP: without BRAID_TOPOLOGY nothing says which switch in %s is near", q.SwitchMap)
	}
	if p.Switches = m.Addresses(m.Nearest(t, p.Node)...); p.Switches == nil {
		return p, fmt.Errorf("BRAID_SWITCH_MAP: no switch in %s is in the topology from %s", q.SwitchMap, q.Path)
	}
	return p, nil
}

func (q Query) get(name string) string { return strings.TrimSpace(q.Getenv(name)) }

// topology chooses by name, else by the job's partition, else by the job's nodes or at least this one.
func (q Query) topology(own ...string) (*Topology, error) {
	if q.Path == "" {
		if q.Name != "" {
			return nil, fmt.Errorf("BRAID_TOPOLOGY_NAME: there is no BRAID_TOPOLOGY to find %q in", q.Name)
		}
		return &Topology{Kind: Flat}, nil
	}
	f, err := Load(q.Path)
	if err != nil {
		return nil, fmt.Errorf("BRAID_TOPOLOGY: %w", err)
	}
	for _, warning := range f.Warnings {
		q.Log.Info(warning)
	}
	var t *Topology
	if q.Name != "" {
		if t, err = f.Named(q.Name); err == nil {
			err = f.Check(t)
		}
		if err != nil {
			return nil, fmt.Errorf("BRAID_TOPOLOGY_NAME: %w", err)
		}
		return t, nil
	}
	if partition := q.get("SLURM_JOB_PARTITION"); partition != "" && len(f.Topologies) > 1 {
		if t, err = f.OfPartition(partition, q.get("SLURM_CONF")); err != nil {
			q.Log.Info("the partition does not choose the topology", "why", err)
		}
	}
	if t == nil || !t.Kind.Usable() {
		nodes, _ := hostlist.Expand(cmp.Or(q.get("SLURM_STEP_NODELIST"), q.get("SLURM_JOB_NODELIST")))
		t = f.Holding(append(nodes, own...))
	}
	if err := f.Check(t); err != nil {
		q.Log.Warn("going on without a topology", "why", err)
	}
	return t, nil
}

// leafInAddress finds the leaf in SLURM_TOPOLOGY_ADDR, which has a field for each level and then the node.
// Dots in names are not escaped. Where there are too many, all that precedes the node stands for the leaf:
// it is not the leaf's name, but nodes share it just when they share a leaf.
func leafInAddress(address, pattern, node string) string {
	levels := strings.Count(pattern, ".")
	above, ok := strings.CutSuffix(address, "."+node)
	if !ok && strings.Count(address, ".") == levels {
		above, ok = address[:max(0, strings.LastIndexByte(address, '.'))], true
	}
	if !ok || levels == 0 {
		return ""
	}
	if strings.Count(above, ".") != levels-1 {
		return above
	}
	leaves, _ := hostlist.Expand(above[strings.LastIndexByte(above, '.')+1:])
	if len(leaves) == 0 {
		return ""
	}
	return leaves[0]
}
