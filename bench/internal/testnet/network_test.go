package testnet

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func listen(t *testing.T, node *Node) *net.UDPConn { return listenOn(t, node, node.Addr) }

func listenOn(t *testing.T, node *Node, addr netip.Addr) (conn *net.UDPConn) {
	t.Helper()
	require.NoError(t, node.Enter(func() (err error) {
		conn, err = net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.AddrPortFrom(addr, 0)))
		return err
	}))
	t.Cleanup(func() { assert.NoError(t, conn.Close()) })
	return conn
}

// arrives reports whether one of a few datagrams gets from one node to another.
func arrives(t *testing.T, from, to *Node, tries int) bool {
	t.Helper()
	return passes(t, listen(t, from), listen(t, to), tries)
}

func passes(t *testing.T, sender, receiver *net.UDPConn, tries int) bool {
	t.Helper()
	for range tries {
		_, err := sender.WriteTo([]byte("hello"), receiver.LocalAddr())
		require.NoError(t, err)
		require.NoError(t, receiver.SetReadDeadline(time.Now().Add(50*time.Millisecond)))
		if _, err = receiver.Read(make([]byte, 16)); !errors.Is(err, os.ErrDeadlineExceeded) {
			require.NoError(t, err)
			return true
		}
	}
	return false
}

const patiently, briefly = 100, 2

func run(t *testing.T, node *Node, script string) string {
	t.Helper()
	out, err := node.Shell(script)
	require.NoError(t, err)
	return out
}

func leftovers(pattern string) []string {
	namespaces, _ := filepath.Glob(filepath.Join(namespaceDir, pattern))
	files, _ := filepath.Glob(filepath.Join(etcDir, pattern))
	return append(namespaces, files...)
}

func TestEveryNodeReachesEveryHost(t *testing.T) {
	for _, ipv6 := range []bool{false, true} {
		config := Clos(2, 2, 2, ClosRate)
		config.IPv6 = ipv6
		n := ForTest(t, config)
		for _, from := range n.Nodes() {
			for _, to := range n.Hosts {
				assert.True(t, arrives(t, from, to, patiently), "%v to %v", from.Addr, to.Addr)
			}
		}
		assert.True(t, arrives(t, n.Hosts[3], n.Leaves[0], patiently), "a host reaches the other leaf")
	}
}

func TestLinksAreAsConfigured(t *testing.T) {
	config := Star(2, StarRate)
	config.MTU = 9000
	n := ForTest(t, config)
	host, leaf := n.Hosts[1], n.Leaves[0]
	assert.Equal(t, "198.18.0.2 198.18.1.1", fmt.Sprint(host.Addr, leaf.Addr))
	assert.Contains(t, run(t, host, "ip link show eth0"), "mtu 9000")
	assert.Contains(t, run(t, host, "tc qdisc show dev eth0"), "rate 250Mbit")
	assert.Contains(t, run(t, leaf, "tc qdisc show dev to-h1"), "rate 250Mbit")
	assert.NotContains(t, run(t, host, "ip route"), "default")

	require.NoError(t, n.SetRate(host, leaf, Unshaped))
	assert.NotContains(t, run(t, leaf, "tc qdisc show dev to-h1"), "tbf")
	assert.ErrorContains(t, n.SetRate(host, n.Hosts[0], "1mbit"), "no link between h1 and h0")
}

func TestLossTakesOnlyWhatIsAddressedToTheNode(t *testing.T) {
	n := ForTest(t, Star(2, Unshaped))
	leaf := n.Leaves[0]
	require.NoError(t, leaf.setLoss(100, "udp"))
	assert.True(t, arrives(t, n.Hosts[0], n.Hosts[1], patiently))
	assert.False(t, arrives(t, n.Hosts[0], leaf, briefly))
	lost, err := leaf.Lost()
	require.NoError(t, err)
	assert.EqualValues(t, briefly, lost)

	require.NoError(t, n.SetLoss(0))
	assert.True(t, arrives(t, n.Hosts[0], leaf, patiently))
	assert.ErrorContains(t, n.SetLoss(101), "between 0 and 100")
}

func TestLossIsAShare(t *testing.T) {
	n := ForTest(t, Star(1, Unshaped))
	host := n.Hosts[0]
	require.NoError(t, host.setLoss(25, "udp"))
	conn := listen(t, host)
	for range 4000 {
		_, err := conn.WriteTo([]byte("x"), conn.LocalAddr())
		require.NoError(t, err)
	}
	lost, err := host.Lost()
	require.NoError(t, err)
	assert.InDelta(t, 1000, lost, 200, "seven standard deviations")
}

func TestCutAndMend(t *testing.T) {
	n := ForTest(t, Star(3, Unshaped))
	require.True(t, arrives(t, n.Hosts[0], n.Hosts[1], patiently))
	require.NoError(t, n.Cut(n.Hosts[1], n.Leaves[0]))
	assert.False(t, arrives(t, n.Hosts[0], n.Hosts[1], briefly))
	assert.False(t, arrives(t, n.Hosts[1], n.Hosts[0], briefly))
	assert.True(t, arrives(t, n.Hosts[0], n.Hosts[2], patiently))
	require.NoError(t, n.Mend(n.Leaves[0], n.Hosts[1]))
	assert.True(t, arrives(t, n.Hosts[0], n.Hosts[1], patiently))
}

func TestRailsAreNetworksApart(t *testing.T) {
	config := Star(2, ClosRate)
	config.SecondRail = true
	n := ForTest(t, config)
	require.Equal(t, n.Leaves, n.LeavesOf(1))
	assert.Contains(t, run(t, n.Hosts[1], "ip address show eth1"), "inet 198.19.0.2 ")
	works := func(leaf *Node, tries int) bool {
		a, b := n.Hosts[0], n.Hosts[1]
		return passes(t, listenOn(t, a, a.AddrTowards(leaf)), listenOn(t, b, b.AddrTowards(leaf)), tries)
	}
	for rail, leaf := range n.Leaves {
		require.NoError(t, n.Cut(n.Hosts[1], leaf))
		assert.False(t, works(leaf, briefly))
		assert.True(t, works(n.Leaves[1-rail], patiently))
		require.NoError(t, n.Mend(n.Hosts[1], leaf))
	}
}

func TestAMeterCountsOneDirectionSinceItWasLastRead(t *testing.T) {
	n := ForTest(t, Star(2, Unshaped))
	meter, err := n.Meter(n.Leaves[0], n.Hosts[0])
	require.NoError(t, err)
	read := func() Traffic {
		traffic, err := meter.Read()
		require.NoError(t, err)
		return traffic
	}
	require.True(t, arrives(t, n.Hosts[1], n.Hosts[0], patiently))
	traffic := read()
	assert.Positive(t, traffic.UDP)
	assert.Zero(t, traffic.TCP)
	require.True(t, arrives(t, n.Hosts[0], n.Hosts[1], patiently))
	assert.Zero(t, read())

	_, err = n.Meter(n.Hosts[1], n.Hosts[0])
	assert.ErrorContains(t, err, "no link")
}

func TestCloseRemovesItsOwnNetworkOnly(t *testing.T) {
	n, other := ForTest(t, Star(1, Unshaped)), ForTest(t, Star(1, Unshaped))
	host := n.Hosts[0]
	require.NoError(t, host.SetEtcFile("hosts", "127.0.1.1 trainer\n"))
	assert.Equal(t, "127.0.1.1 trainer\n", run(t, host, "cat /etc/hosts"))
	assert.NotContains(t, run(t, other.Hosts[0], "cat /etc/hosts"), "trainer")
	sleeper := host.Command("sh", "-c", "echo; exec sleep 60")
	startAndRead(t, sleeper)

	require.NoError(t, n.Close())
	assert.ErrorContains(t, sleeper.Wait(), "killed")
	assert.Empty(t, leftovers(strings.TrimSuffix(host.Namespace, "h0")+"*"))
	assert.True(t, arrives(t, other.Hosts[0], other.Leaves[0], patiently))
}

func TestAFailedBuildLeavesNothing(t *testing.T) {
	Require(t)
	_, err := Build(t.Context(), Star(2, "0.000001kbit")) // well formed, but too slow for tc
	require.ErrorContains(t, err, "tc qdisc")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = Build(ctx, Star(2, Unshaped))
	require.ErrorIs(t, err, context.Canceled)
	assert.Empty(t, leftovers(fmt.Sprintf("braid-%d-*", os.Getpid())))
}

func startAndRead(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	line, err := bufio.NewReader(stdout).ReadString('\n')
	require.NoError(t, err)
	return strings.TrimSpace(line)
}

const ownerVariable = "TESTNET_BE_OWNER"

func TestASignalToTheOwnerRemovesEverything(t *testing.T) {
	if os.Getenv(ownerVariable) != "" {
		// A grandchild, which no parent-death signal reaches.
		n := ForTest(t, Star(2, Unshaped))
		fmt.Println(startAndRead(t, n.Hosts[1].Command("sh", "-c", "sleep 60 & echo $!; wait")))
		time.Sleep(time.Minute)
		return
	}
	Require(t)
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGKILL} {
		owner := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		owner.Env = append(os.Environ(), ownerVariable+"=1")
		owner.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		grandchild := "/proc/" + startAndRead(t, owner) + "/ns/net"
		pattern := fmt.Sprintf("braid-%d-*", owner.Process.Pid)
		require.Len(t, leftovers(pattern), 3)
		require.FileExists(t, grandchild)

		require.NoError(t, syscall.Kill(-owner.Process.Pid, signal)) // to the whole group, as a terminal does
		require.Error(t, owner.Wait())
		assert.Eventually(t, func() bool {
			_, err := os.Stat(grandchild)
			return err != nil && len(leftovers(pattern)) == 0
		}, 20*time.Second, 10*time.Millisecond, "after %v", signal)
	}
}

func TestMissingToolsAreNamed(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	_, err := Build(t.Context(), Star(2, Unshaped))
	require.ErrorIs(t, err, errUnavailable)
	if os.Geteuid() == 0 {
		assert.ErrorContains(t, err, "install iproute2")
	} else {
		assert.ErrorContains(t, err, "needs root")
	}
}
