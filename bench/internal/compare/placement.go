package compare

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/braid-collectives/braid/bench/internal/cluster"
	"github.com/braid-collectives/braid/bench/internal/testnet"
)

func (o Options) hosts() int { return o.Ranks / max(o.PerHost, 1) }

// place gives each rank its host. In order, neighbours share a host and a leaf, which is best for a ring.
// Interleaved, they are under different leaves, or on a star on different hosts.
func (o Options) place(interleaved bool) []int {
	leaves := o.network().Leaves
	hosts := make([]int, o.Ranks)
	for rank := range hosts {
		hosts[rank] = rank / max(o.PerHost, 1)
		if interleaved {
			i := rank % o.hosts()
			hosts[rank] = i%leaves*(o.hosts()/leaves) + i/leaves
		}
	}
	return hosts
}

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

// A load is the bytes that a host's link has carried.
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

// traffic adds up what each host's link carries during a contender's turns, and the tensors in those.
type traffic struct {
	hosts   []load
	tensors int64 // bytes
}

func (t *traffic) during(n *testnet.Network, tensors int64, take func() error) error {
	before, err := readLoads(n)
	if err != nil {
		return err
	}
	if err := take(); err != nil {
		return err
	}
	after, err := readLoads(n)
	t.tensors += tensors
	if t.hosts == nil {
		t.hosts = make([]load, len(before))
	}
	for i := range after {
		t.hosts[i].out += after[i].out - before[i].out
		t.hosts[i].in += after[i].in - before[i].in
	}
	return err
}

// busiest is the most that any host's link carried each way, in tensors for each operation.
func (t *traffic) busiest() (out, in float64) {
	for _, l := range t.hosts {
		out, in = max(out, float64(l.out)/float64(t.tensors)), max(in, float64(l.in)/float64(t.tensors))
	}
	return out, in
}
