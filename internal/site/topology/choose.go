package topology

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

// Named returns the topology of a name. A topology.conf has one, which Slurm calls default.
func (f *File) Named(name string) (*Topology, error) {
	var names []string
	for _, t := range f.Topologies {
		names = append(names, cmp.Or(t.Name, "default"))
		if names[len(names)-1] == name {
			return t, nil
		}
	}
	return nil, fmt.Errorf("%s has no topology named %.80q, only %.80q", f.Path, name, names[:min(len(names), 20)])
}

// Default returns the first topology that is marked as the default, or else the first.
func (f *File) Default() *Topology {
	return f.Topologies[max(0, slices.IndexFunc(f.Topologies, func(t *Topology) bool { return t.Default }))]
}

// Holding returns the topology that has the most of some nodes; the default, if none has more.
func (f *File) Holding(nodes []string) *Topology {
	wanted := make(map[string]bool, len(nodes))
	for _, node := range nodes {
		wanted[node] = true
	}
	return f.best(func(t *Topology) (held int) {
		for node := range t.leaves {
			if wanted[node] {
				held++
			}
		}
		return held
	})
}

// Defining returns the default topology, unless it lacks a unit of some name and another has one.
func (f *File) Defining(unit string) *Topology {
	return f.best(func(t *Topology) int {
		if t.Unit(unit) == nil {
			return 0
		}
		return 1
	})
}

func (f *File) best(score func(*Topology) int) *Topology {
	best := f.Default()
	most := score(best)
	for _, t := range f.Topologies {
		if n := score(t); n > most {
			best, most = t, n
		}
	}
	return best
}

// OfPartition returns the topology that a partition names with Topology=, or nil if it names none.
// An empty slurmConf stands for the slurm.conf beside the file.
func (f *File) OfPartition(partition, slurmConf string) (*Topology, error) {
	slurmConf = cmp.Or(slurmConf, filepath.Join(filepath.Dir(f.Path), "slurm.conf"))
	text, err := loadText(slurmConf)
	if err != nil {
		return nil, err
	}
	chosen := map[string]string{}
	lines := lineReader{take: func(at position, line string) error {
		if key, _, _ := cutKey(line); !strings.EqualFold(key, "PartitionName") {
			return nil
		}
		all, err := pairs(line)
		if err != nil {
			return at.errorf("%w", err)
		}
		name := all[0].value
		if strings.EqualFold(name, "DEFAULT") {
			name = ""
		}
		chosen[name] = chosen[""]
		for _, p := range all {
			if strings.EqualFold(p.key, "Topology") {
				chosen[name] = p.value
			}
		}
		return nil
	}}
	if err := lines.read(slurmConf, text, nil); err != nil {
		return nil, err
	}
	switch name, found := chosen[partition]; {
	case !found:
		return nil, fmt.Errorf("%s has no partition named %.80q", slurmConf, partition)
	case name == "":
		return nil, nil
	default:
		return f.Named(name)
	}
}

// Check says why Braid cannot use a topology, if it cannot.
func (f *File) Check(t *Topology) error {
	if t.Kind.Usable() {
		return nil
	}
	return fmt.Errorf("%s: topology %.80q is of the kind %.40q, which Braid cannot use: it knows tree, block, ring and flat", f.Path, t.Name, t.Kind)
}
