package testnet

import (
	"bytes"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// A kind is the third byte of a node's address.
type kind byte

const (
	hostKind kind = iota
	leafKind
	spineKind
)

// Where ip keeps the namespaces, and the files that it mounts over those of /etc.
const (
	namespaceDir = "/var/run/netns"
	etcDir       = "/etc/netns"
)

// A Node is a host or a switch. It has one address on each rail, on all of its ports there.
type Node struct {
	Name      string     // h0, leaf0, spine0
	Namespace string     // as `ip netns` lists it; unique to the network
	Addr      netip.Addr // of a host, on the first rail

	kind       kind
	rail       int // of a switch
	neighbours []*Node
}

func newNodes(prefix string, k kind, count int, ipv6 bool) []*Node {
	nodes := make([]*Node, count)
	for i := range nodes {
		name := [...]string{"h", "leaf", "spine"}[k] + strconv.Itoa(i)
		addr := netip.AddrFrom4([4]byte{198, 18, byte(k), byte(i + 1)})
		if ipv6 {
			addr = netip.AddrFrom16([16]byte{0: 0x20, 1: 0x01, 3: 2, 13: byte(k), 15: byte(i + 1)})
		}
		nodes[i] = &Node{Name: name, Namespace: prefix + name, Addr: addr, kind: k}
	}
	return nodes
}

func secondRailLeaf(prefix string) *Node {
	return &Node{Name: "leaf1", Namespace: prefix + "leaf1", Addr: netip.AddrFrom4([4]byte{198, 19, byte(leafKind), 2}), kind: leafKind, rail: 1}
}

// AddrTowards is this node's address on its link to a neighbour.
func (n *Node) AddrTowards(neighbour *Node) netip.Addr {
	if n.kind != hostKind || neighbour.rail == 0 {
		return n.Addr
	}
	addr := n.Addr.As4()
	addr[1]++
	return netip.AddrFrom4(addr)
}

// Port names this node's end of its link to a neighbour: eth0 or eth1 on a host, to-NAME on a switch.
func (n *Node) Port(neighbour *Node) string {
	if n.kind == hostKind {
		return "eth" + strconv.Itoa(neighbour.rail)
	}
	return "to-" + neighbour.Name
}

// Argv is the command line that runs a program in the node.
func (n *Node) Argv(program string, args ...string) []string {
	return append([]string{"ip", "netns", "exec", n.Namespace, program}, args...)
}

// Command prepares a program to run in the node. The process that it starts is the program itself, so
// it can be signalled and measured by its id, and it is killed when this process ends.
func (n *Node) Command(program string, args ...string) *exec.Cmd {
	argv := n.Argv(program, args...)
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

// Run runs a program in the node to its end and returns what it printed. An error includes its stderr.
func (n *Node) Run(program string, args ...string) (string, error) {
	return output(n.Command(program, args...))
}

// Shell runs a script in the node, and stops at the first command that fails.
func (n *Node) Shell(script string) (string, error) { return n.Run("sh", "-ec", script) }

// SetEtcFile makes the programs that are started in the node from now on see content in /etc/NAME,
// which must exist on the machine.
func (n *Node) SetEtcFile(name, content string) error {
	if _, err := os.Stat(filepath.Join("/etc", name)); err != nil {
		return fmt.Errorf("only a file that exists can be replaced: %w", err)
	}
	dir := filepath.Join(etcDir, n.Namespace)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644)
}

// Enter calls f on a thread that is in the node. Sockets that f itself opens stay in the node afterwards;
// goroutines that it starts are not in the node.
func (n *Node) Enter(f func() error) (err error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	home, err := os.Open("/proc/thread-self/ns/net")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, home.Close()) }()
	there, err := os.Open(filepath.Join(namespaceDir, n.Namespace))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, there.Close()) }()
	if err := unix.Setns(int(there.Fd()), unix.CLONE_NEWNET); err != nil {
		return fmt.Errorf("entering %s: %w", n.Namespace, err)
	}
	// The thread must be brought home, not thrown away: its end would kill the children that it forked.
	defer func() {
		if err := unix.Setns(int(home.Fd()), unix.CLONE_NEWNET); err != nil {
			panic(fmt.Sprintf("testnet: a thread is stuck in %s: %v", n.Namespace, err))
		}
	}()
	return f()
}

func (n *Node) create(j *janitor) error {
	add := exec.Command("ip", "netns", "add", n.Namespace)
	add.ExtraFiles = []*os.File{j.hold} // or the namespace could appear just after the janitor has looked
	if _, err := output(add); err != nil {
		return fmt.Errorf("%w: %w (a container needs CAP_SYS_ADMIN and CAP_NET_ADMIN)", errUnavailable, err)
	}
	if err := n.Enter(n.tune); err != nil {
		return err
	}
	return n.ip("link", "set", "lo", "up")
}

// tune turns on forwarding with ECMP on ports, and turns off the checks that asymmetric paths would
// fail or that would hold up the first packets.
func (n *Node) tune() error {
	settings := map[string]string{
		"ipv4/ip_forward": "1", "ipv4/fib_multipath_hash_policy": "1",
		"ipv4/conf/all/rp_filter": "0", "ipv4/conf/default/rp_filter": "0",
	}
	if n.Addr.Is6() {
		settings = map[string]string{
			"ipv6/conf/all/forwarding": "1", "ipv6/fib_multipath_hash_policy": "1",
			"ipv6/conf/all/accept_dad": "0", "ipv6/conf/default/accept_dad": "0",
		}
	}
	for name, value := range settings {
		if err := os.WriteFile("/proc/sys/net/"+name, []byte(value), 0); err != nil {
			return fmt.Errorf("configuring %s: %w", n.Name, err)
		}
	}
	return nil
}

func (n *Node) plug(neighbour *Node) error {
	n.neighbours = append(n.neighbours, neighbour)
	port := n.Port(neighbour)
	if err := n.ip("link", "set", port, "up"); err != nil {
		return err
	}
	return n.ip("addr", "add", n.AddrTowards(neighbour).String(), "peer", neighbour.AddrTowards(n).String(), "dev", port)
}

// mac is the Ethernet address of the node's long links.
func (n *Node) mac() string {
	addr := n.Addr.As16()
	return fmt.Sprintf("02:00:00:%02x:%02x:%02x", n.rail, byte(n.kind), addr[15])
}

// knowNeighbour spares the first packets on a long link a round trip of ARP.
func (n *Node) knowNeighbour(neighbour *Node) error {
	return n.ip("neigh", "replace", neighbour.AddrTowards(n).String(), "lladdr", neighbour.mac(), "dev", n.Port(neighbour), "nud", "permanent")
}

func (n *Node) route(to netip.Prefix, via ...*Node) error {
	args := []string{"route", "add", to.String()}
	for _, hop := range via {
		args = append(args, "nexthop", "via", hop.Addr.String(), "dev", n.Port(hop))
	}
	return n.ip(args...)
}

func (n *Node) ip(args ...string) error {
	_, err := output(exec.Command("ip", append([]string{"-n", n.Namespace}, args...)...))
	return err
}

func output(cmd *exec.Cmd) (string, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w: %s", strings.Join(cmd.Args, " "), err, bytes.TrimSpace(stderr.Bytes()))
	}
	return string(stdout), err
}
