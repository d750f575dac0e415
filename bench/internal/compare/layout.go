package compare

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"strconv"

	"github.com/braid-collectives/braid/bench/internal/cluster"
	"github.com/braid-collectives/braid/bench/internal/results"
	"github.com/braid-collectives/braid/bench/internal/testnet"
)

// A layout is the network of a comparison, and where on it the ranks are.
type layout struct {
	kind           string // a value of --network
	ranks, perHost int
	leaves, spines int
	rate           string
	mtu            int
	Distance

	topology, firewall bool // what Braid's turns have beside it
}

func (o Options) layout() layout {
	return layout{
		kind: o.Network, ranks: o.Ranks, perHost: o.PerHost, leaves: o.Leaves, spines: o.Spines, rate: o.Rate, mtu: o.MTU,
		Distance: o.Distance, topology: o.Topology, firewall: o.Firewall,
	}
}

func (l layout) hosts() int { return l.ranks / max(l.perHost, 1) }

func (l layout) isLong() bool { return l.kind == wan || l.kind == sites }

func (l layout) network() testnet.Config {
	config := testnet.Star(l.hosts(), cmp.Or(l.rate, testnet.StarRate))
	if l.kind == "clos" {
		config = testnet.Clos(l.leaves, l.hosts()/l.leaves, l.spines, cmp.Or(l.rate, testnet.ClosRate))
	}
	if l.isLong() {
		config = l.longNetwork()
	}
	config.MTU = l.mtu
	return config
}

func (l layout) longNetwork() testnet.Config {
	roundTrip := cmp.Or(l.RoundTrip, testnet.RoundTrip)
	if l.kind == wan {
		return testnet.WAN(l.hosts(), cmp.Or(l.rate, testnet.WANRate), roundTrip)
	}
	return testnet.Sites(l.hosts()/2, cmp.Or(l.rate, testnet.SiteRate), cmp.Or(l.LongRate, testnet.LongRate), roundTrip)
}

func (l layout) checkDistance() error {
	switch {
	case l.RoundTrip != 0 && !l.isLong():
		return errors.New("--round-trip is for --network wan and sites")
	case l.LongRate != "" && l.kind != sites:
		return errors.New("--long-rate is for --network sites")
	case l.kind == sites && l.hosts()%2 != 0:
		return fmt.Errorf("%d hosts do not divide evenly between two sites", l.hosts())
	}
	return nil
}

func (l layout) cluster(ctx context.Context) (*cluster.Cluster, error) {
	if l.kind == oneHost {
		return cluster.Loopback(l.ranks)
	}
	return cluster.OnNetwork(ctx, l.network())
}

// place gives each rank its host. In order, neighbours share a host and a leaf, which is best for a ring.
// Interleaved, they are under different leaves, or on a star on different hosts.
func (l layout) place(interleaved bool) []int {
	leaves := l.network().Leaves
	hosts := make([]int, l.ranks)
	for rank := range hosts {
		hosts[rank] = rank / max(l.perHost, 1)
		if interleaved {
			i := rank % l.hosts()
			hosts[rank] = i%leaves*(l.hosts()/leaves) + i/leaves
		}
	}
	return hosts
}

func (l layout) String() string {
	if l.kind == oneHost {
		return "none; " + strconv.Itoa(l.ranks) + " ranks on one host of " + strconv.Itoa(runtime.NumCPU()) + " cores"
	}
	text := l.network().String()
	if l.perHost > 1 {
		text += ", " + strconv.Itoa(l.perHost) + " ranks on each host"
	}
	if l.topology {
		text += "; Braid has a topology file"
	}
	if l.firewall {
		text += "; " + firewallWords
	}
	return text
}

func (l layout) export() results.Network {
	n := results.Network{Kind: l.kind, Description: l.String(), Ranks: l.ranks, Hosts: 1, Rate: testnet.Unshaped, Firewall: l.firewall}
	if l.kind != oneHost {
		config := l.network()
		n.Hosts, n.Leaves, n.Spines, n.Rate, n.MTU = config.Hosts(), config.Leaves, config.Spines, config.Rate, config.MTU
		n.RoundTrip, n.LongRate = config.RoundTrip.Seconds()*1e3, config.LongRate
	}
	return n
}
