// Package testnet builds the reference networks out of Linux network namespaces.
//
// Host N has the address 198.18.0.(N+1), leaf N 198.18.1.(N+1) and spine N 198.18.2.(N+1); with IPv6
// they are 2001:2::0:(N+1), 2001:2::1:(N+1) and 2001:2::2:(N+1). Both ranges are reserved for
// benchmarks, and no node has a route off the network. The kernel forwards, with ECMP on ports, so TCP
// and traffic that bypasses switchd cross the same links as everything else.
//
// A second rail is a network apart, with its own leaf: its addresses begin 198.19 in place of 198.18.
package testnet

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/braid-collectives/braid/internal/testing/addrconf"
)

// errUnavailable marks the errors that mean that this machine or user cannot build networks.
var errUnavailable = errors.New("cannot build a network of namespaces")

// A Network exists until it is closed or this process ends, however that happens.
type Network struct {
	Hosts, Leaves, Spines []*Node

	config  Config
	janitor *janitor
	delays  delays
}

// available returns an error that wraps errUnavailable if root or a tool is lacking.
func available() error {
	if os.Geteuid() != 0 {
		return fmt.Errorf("%w: that needs root; run this with sudo", errUnavailable)
	}
	for _, tool := range [][2]string{{"ip", "iproute2"}, {"tc", "iproute2"}, {"nft", "nftables"}} {
		if _, err := exec.LookPath(tool[0]); err != nil {
			return fmt.Errorf("%w: %s is not on PATH; install %s", errUnavailable, tool[0], tool[1])
		}
	}
	return nil
}

// Build makes a network. On an error it leaves nothing behind.
func Build(ctx context.Context, config Config) (*Network, error) {
	if err := config.Validate(); err != nil {
		return nil, err
	}
	if err := available(); err != nil {
		return nil, err
	}
	prefix := fmt.Sprintf("braid-%d-%s-", os.Getpid(), strings.ToLower(rand.Text()[:6]))
	n := &Network{
		Hosts:  newNodes(prefix, hostKind, config.Hosts(), config.IPv6),
		Leaves: newNodes(prefix, leafKind, config.Leaves, config.IPv6),
		Spines: newNodes(prefix, spineKind, config.Spines, config.IPv6),
		config: config,
	}
	if config.SecondRail {
		n.Leaves = append(n.Leaves, secondRailLeaf(prefix))
	}
	var err error
	if n.janitor, err = startJanitor(n.Nodes()); err != nil {
		return nil, err
	}
	if err := n.build(ctx); err != nil {
		return nil, errors.Join(err, n.Close())
	}
	return n, nil
}

// Nodes lists the hosts, then the leaves, then the spines.
func (n *Network) Nodes() []*Node { return slices.Concat(n.Hosts, n.Leaves, n.Spines) }

// LeavesOf lists the leaves that a host is linked to: one for each rail.
func (n *Network) LeavesOf(host int) []*Node { return slices.Clone(n.Hosts[host].neighbours) }

// Close kills every process in the network and removes it. It may be called more than once.
func (n *Network) Close() error { return errors.Join(n.delays.close(), n.janitor.finish()) }

// Uplinks lists the switches that a leaf is linked to, with each link at only one of its ends.
func (n *Network) Uplinks(leaf *Node) []*Node {
	if n.config.hasSites() && leaf == n.Leaves[1] {
		return []*Node{n.Leaves[0]}
	}
	return slices.Clone(n.Spines)
}

func (n *Network) build(ctx context.Context) error {
	for _, node := range n.Nodes() {
		if err := context.Cause(ctx); err != nil {
			return err
		}
		if err := node.create(n.janitor); err != nil {
			return err
		}
	}
	for l, leaf := range n.Leaves {
		if err := n.linkSpines(leaf); err != nil {
			return err
		}
		for _, host := range n.Hosts[(l-leaf.rail)*n.config.HostsPerLeaf:][:n.config.HostsPerLeaf] {
			if err := errors.Join(context.Cause(ctx), n.linkHost(leaf, host)); err != nil {
				return err
			}
		}
	}
	if err := n.linkSites(); err != nil {
		return err
	}
	n.delays.start()
	return n.awaitAddrs()
}

func (n *Network) linkSites() error {
	if !n.config.hasSites() {
		return nil
	}
	if err := n.link(n.Leaves[0], n.Leaves[1], n.config.LongRate, n.config.RoundTrip/2); err != nil {
		return err
	}
	return bothWays(n.Leaves[0], n.Leaves[1], func(from, to *Node) error { return from.route(n.everywhere(from), to) })
}

func (n *Network) awaitAddrs() error {
	if !n.config.IPv6 {
		return nil
	}
	for _, node := range n.Nodes() {
		if err := node.Enter(addrconf.Await); err != nil {
			return fmt.Errorf("%s: %w", node.Name, err)
		}
	}
	return nil
}

func (n *Network) linkSpines(leaf *Node) error {
	if len(n.Spines) == 0 {
		return nil
	}
	for _, spine := range n.Spines {
		if err := n.link(leaf, spine, n.config.Rate, 0); err != nil {
			return err
		}
	}
	return leaf.route(n.everywhere(leaf), n.Spines...)
}

func (n *Network) linkHost(leaf, host *Node) error {
	var oneWay time.Duration
	if !n.config.hasSites() {
		oneWay = n.config.RoundTrip / 4
	}
	if err := n.link(leaf, host, n.config.Rate, oneWay); err != nil {
		return err
	}
	for _, spine := range n.Spines {
		if err := spine.route(netip.PrefixFrom(host.Addr, host.Addr.BitLen()), leaf); err != nil {
			return err
		}
	}
	return host.route(n.everywhere(leaf), leaf)
}

// everywhere holds all addresses on the rail of a leaf.
func (n *Network) everywhere(leaf *Node) netip.Prefix {
	if n.config.IPv6 {
		return netip.MustParsePrefix("2001:2::/48")
	}
	return netip.PrefixFrom(leaf.Addr, 16).Masked()
}

func (n *Network) link(a, b *Node, rate string, oneWay time.Duration) error {
	err := n.makePorts(a, b, oneWay)
	if err == nil {
		err = bothWays(a, b, (*Node).plug)
	}
	if err == nil && oneWay > 0 {
		err = bothWays(a, b, (*Node).knowNeighbour)
	}
	if err != nil || !shaped(rate) {
		return err
	}
	return n.SetRate(a, b, rate)
}

// tapQueue is how many frames may wait for a delay line whose thread is late.
const tapQueue = "16384"

func (n *Network) makePorts(a, b *Node, oneWay time.Duration) error {
	mtu := strconv.Itoa(n.config.mtu())
	if oneWay == 0 {
		return a.ip("link", "add", a.Port(b), "mtu", mtu, "type", "veth", "peer", "name", b.Port(a), "mtu", mtu, "netns", b.Namespace)
	}
	if err := n.delays.join(a, b, oneWay); err != nil {
		return err
	}
	return bothWays(a, b, func(at, neighbour *Node) error {
		return at.ip("link", "set", at.Port(neighbour), "mtu", mtu, "address", at.mac(), "txqueuelen", tapQueue)
	})
}

func bothWays(a, b *Node, do func(from, to *Node) error) error {
	if err := do(a, b); err != nil {
		return err
	}
	return do(b, a)
}
