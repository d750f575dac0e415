package compare

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/braid-collectives/braid/bench/internal/cluster"
	"github.com/braid-collectives/braid/bench/internal/testnet"
)

// writeTopology describes the network as a Slurm topology.conf, and returns its path.
func writeTopology(c *cluster.Cluster) (string, error) {
	var file strings.Builder
	names := func(nodes []*testnet.Node) string {
		var all []string
		for _, node := range nodes {
			all = append(all, node.Name)
		}
		return strings.Join(all, ",")
	}
	n := c.Network
	each := len(n.Hosts) / len(n.Leaves)
	for i, leaf := range n.Leaves {
		fmt.Fprintf(&file, "SwitchName=%s Nodes=%s\n", leaf.Name, names(n.Hosts[i*each:][:each]))
	}
	for _, spine := range n.Spines {
		fmt.Fprintf(&file, "SwitchName=%s Switches=%s\n", spine.Name, names(n.Leaves))
	}
	path := filepath.Join(c.Dir, "topology.conf")
	return path, os.WriteFile(path, []byte(file.String()), 0o600)
}

// A load is the bytes that a link has carried.
type load struct{ out, in int64 }

func readLoads(n *testnet.Network) ([]load, error) {
	loads := make([]load, len(n.Hosts))
	for i, host := range n.Hosts {
		leaf := n.LeavesOf(i)[0]
		var err error
		if loads[i].out, err = host.Sent(leaf); err != nil {
			return nil, err
		}
		if loads[i].in, err = leaf.Sent(host); err != nil {
			return nil, err
		}
	}
	return loads, nil
}

// traffic adds up what some links carry during a contender's turns, and the tensors in those.
type traffic struct {
	links   []load
	tensors int64 // bytes
}

// counting wraps the taking of one turn.
func (t *traffic) counting(n *testnet.Network, read func(*testnet.Network) ([]load, error), tensors int64, take func() error) func() error {
	return func() error {
		before, err := read(n)
		if err != nil {
			return err
		}
		if err := take(); err != nil {
			return err
		}
		after, err := read(n)
		t.tensors += tensors
		if t.links == nil {
			t.links = make([]load, len(before))
		}
		for i := range after {
			t.links[i].out += after[i].out - before[i].out
			t.links[i].in += after[i].in - before[i].in
		}
		return err
	}
}

// busiest is the most that any of the links carried each way, in tensors for each operation.
func (t *traffic) busiest() (out, in float64) {
	for _, l := range t.links {
		out, in = max(out, float64(l.out)/float64(t.tensors)), max(in, float64(l.in)/float64(t.tensors))
	}
	return out, in
}
