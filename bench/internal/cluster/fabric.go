package cluster

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/braid-collectives/braid/bench/internal/testnet"
)

// A Fabric is a switchd in every leaf and spine of a cluster's network. Each leaf names every spine as
// a peer, and the leaf of a second site names the first's.
type Fabric struct {
	cluster  *Cluster
	program  string
	flags    []string
	switches map[*testnet.Node]*Switch // those that should be running
}

// fabricPort is fixed, so that a switch can name a peer that is yet to start, or has been restarted.
const fabricPort = rendezvousPort + 1

func fabricAddr(node *testnet.Node) string { return netip.AddrPortFrom(node.Addr, fabricPort).String() }

// WithFabric starts the switches, each with flags, and stops them once use returns. It is an error if
// one ends by itself.
func (c *Cluster) WithFabric(ctx context.Context, program string, flags []string, use func(*Fabric) error) error {
	f := &Fabric{cluster: c, program: program, flags: flags, switches: map[*testnet.Node]*Switch{}}
	defer func() {
		for node := range f.switches {
			f.Kill(node)
		}
	}()
	for _, node := range f.Nodes() {
		if err := f.Start(ctx, node); err != nil {
			return err
		}
	}
	err := use(f)
	for _, s := range f.switches {
		err = errors.Join(err, s.Running())
	}
	return err
}

// Nodes lists the spines, then the leaves.
func (f *Fabric) Nodes() []*testnet.Node {
	return slices.Concat(f.cluster.Network.Spines, f.cluster.Network.Leaves)
}

// Access has each rank use its own leaf, or on two rails both.
func (f *Fabric) Access() Access {
	return Access{Via: func(rank int) string {
		var addrs []string
		for _, leaf := range f.cluster.Network.LeavesOf(f.cluster.Host(rank)) {
			addrs = append(addrs, fabricAddr(leaf))
		}
		return strings.Join(addrs, ",")
	}}
}

// Start starts the switchd of a node, and waits until it listens. It undoes Kill.
func (f *Fabric) Start(ctx context.Context, node *testnet.Node) error {
	args := append([]string{"--listen", fabricAddr(node), "--name", node.Name}, f.flags...)
	if slices.Contains(f.cluster.Network.Leaves, node) {
		for _, peer := range f.cluster.Network.Uplinks(node) {
			args = append(args, "--peer", fabricAddr(peer))
		}
	}
	argv := f.cluster.Cores.Switch(slices.Index(f.Nodes(), node)).Argv(f.program, args...)
	s, err := f.cluster.startSwitch(ctx, "switchd in "+node.Name, node.Command(argv[0], argv[1:]...))
	if err == nil {
		f.switches[node] = s
	}
	return err
}

// PID is that of a node's switchd, which must be running.
func (f *Fabric) PID(node *testnet.Node) int { return f.switches[node].PID() }

// Kill sends SIGKILL to the switchd of a node, and waits for its end.
func (f *Fabric) Kill(node *testnet.Node) {
	f.switches[node].Kill()
	delete(f.switches, node)
}

// Stop drains the switchd of a node, and returns its counters.
func (f *Fabric) Stop(node *testnet.Node) (Counters, error) {
	s := f.switches[node]
	delete(f.switches, node)
	if err := s.Stop(); err != nil {
		return Counters{}, err
	}
	counters, err := parseCounters(s.LastWords())
	if err != nil {
		return Counters{}, fmt.Errorf("%s: %w", s.Name, err)
	}
	return counters, nil
}
