//go:build system

package fanout

import (
	"bufio"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net/netip"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/testing/need"
	"github.com/braid-collectives/braid/internal/transport/udp"
)

func TestEveryRankGetsTheBytesInOrder(t *testing.T) {
	for name, arrange := range map[string]func(*network){
		"as made": func(*network) {},
		"forwarding": func(n *network) {
			n.set("ipv4/ip_forward", "1")
			n.set("ipv6/conf/all/forwarding", "1")
		},
		"no offloads": func(n *network) {
			n.noOffloads("near")
			n.atRanks(func() { n.noOffloads("far") })
		},
	} {
		for _, f := range families {
			t.Run(name+"/"+f.name, func(t *testing.T) {
				n := newNetwork(t)
				n.set("ipv4/ip_forward", "0")
				arrange(n)
				n.serve(f.any)
				exchange(n, f, 3, 1452, 2000) // no neighbour is known yet
				exchange(n, f, 8, 1452, 44*1452+80)
				exchange(n, f, maxCopies, 301, 1000)
				exchange(n, f, 2, 1452, 33)
				require.EqualValues(t, 2*(3+8+maxCopies+2), n.fanout.Cloned())
			})
		}
	}
}

func exchange(n *network, f family, count, segment, size int) {
	ranks := n.ranks(f, count)
	before, between, after := copiesFor(ranks, segment, size), copiesFor(ranks, 100, 150), copiesFor(ranks, segment, size)
	require.True(n, n.sender.Clone(before), n.logged.String())
	for _, r := range between {
		n.plain(r)
	}
	require.True(n, n.sender.Clone(after))
	for i, rank := range ranks {
		require.Equal(n, n.from(f.first), n.expect(rank, before[i], between[i], after[i]))
	}
}

func (n *network) from(addr string) []netip.AddrPort {
	return []netip.AddrPort{netip.AddrPortFrom(netip.MustParseAddr(addr), n.conn.Addr().Port())}
}

func TestCopiesLeaveFromThePathsAddressElseTheSockets(t *testing.T) {
	n := newNetwork(t)
	for _, f := range families {
		for bound, otherwise := range map[string]string{"::": f.first, f.second: f.second} {
			n.serve(bound)
			ranks := n.ranks(f, 3)
			copies := copiesFor(ranks, 1000, 2500)
			copies[0].Path.Local, copies[1].Path.Local = netip.MustParseAddr(f.second), netip.MustParseAddr(f.first)
			require.True(t, n.sender.Clone(copies))
			for i, want := range []string{f.second, f.first, otherwise} {
				require.Equal(t, n.from(want), n.expect(ranks[i], copies[i]))
			}
		}
	}
}

func TestCopiesPassTheQdiscWithTheirClass(t *testing.T) {
	for f, rule := range map[*family]string{
		&v4: "ip dscp %d ip ecn ect0 ip frag-off 0x4000",
		&v6: "ip6 dscp %d ip6 ecn ect0",
	} {
		t.Run(f.name, func(t *testing.T) {
			n := newNetwork(t)
			n.serve(f.any)
			n.run("", "tc", strings.Fields("qdisc add dev near root tbf rate 8mbit burst 4000 limit 1000000")...)
			ranks := n.ranks(*f, 3)
			copies := copiesFor(ranks, 1000, 20_000)
			copies[0].Path.Class, copies[2].Path.Class = packet.MarkOf(46), packet.MarkOf(11)
			rules := "table inet t { chain c { type filter hook input priority 0\n"
			for i, dscp := range []int{46, 0, 11} {
				rules += fmt.Sprintf("udp dport %d "+rule+" accept\n", ranks[i].Addr().Port(), dscp)
			}
			n.atRanks(func() { n.run(rules+"meta l4proto udp drop\n}\n}\n", "nft", "-f", "-") })
			start := time.Now()
			require.True(t, n.sender.Clone(copies))
			for i, rank := range ranks {
				n.expect(rank, copies[i])
			}
			require.Greater(t, time.Since(start), 50*time.Millisecond)
		})
	}
}

func TestWhatCannotBeClonedIsDeclinedWithNothingAttached(t *testing.T) {
	n := newNetwork(t)
	n.ip("route add 10.2.0.0/24 dev near mtu 1200", "route add blackhole 10.3.0.0/24",
		"tuntap add tun0 mode tun", "link set tun0 up", "route add 10.4.0.0/24 dev tun0")
	n.serve("::")
	ranks := n.ranks(v4, 2)
	for _, addr := range []string{"127.0.0.1", "10.0.0.9", "10.0.0.255", "fd00::2", "10.2.0.1", "10.3.0.1", "10.4.0.1", "10.5.0.1"} {
		copies := copiesFor(ranks, 1400, 3000)
		copies[1].Path.Remote = netip.AddrPortFrom(netip.MustParseAddr(addr), 9)
		require.False(t, n.sender.Clone(copies), addr)
	}
	otherPort := copiesFor(ranks, 1400, 3000)
	otherPort[1].Path.Source = 1
	require.False(t, n.sender.Clone(otherPort))
	require.False(t, n.sender.Clone(copiesFor(ranks, 1473, 3000)))
	require.False(t, n.sender.Clone(copiesFor(n.ranks(v6, 2), 1453, 3000)))
	require.Zero(t, n.attached())

	copies := copiesFor(ranks, 1472, 3000)
	require.True(t, n.sender.Clone(copies))
	n.expect(ranks[0], copies[0])
}

func TestIPsecIsNotBypassed(t *testing.T) {
	n := newNetwork(t)
	n.ip("xfrm policy add dst 10.0.0.2 dir out tmpl proto esp mode transport")
	n.serve(v4.any)
	require.False(t, n.sender.Clone(copiesFor(n.ranks(v4, 2), 1000, 3000)))
}

func TestALostRouteIsNoticed(t *testing.T) {
	n := newNetwork(t)
	n.serve(v4.any)
	copies := copiesFor(n.ranks(v4, 3), 1000, 3000)
	require.True(t, n.sender.Clone(copies))
	n.ip("route del 10.1.0.0/24")
	n.pass(routeLifetime)
	require.False(t, n.sender.Clone(copies))
}

func (n *network) pass(d time.Duration) { n.fanout.origin = n.fanout.origin.Add(-d) }

func TestAFirewallOnLoopbackMeansPlainSends(t *testing.T) {
	n := newNetwork(t)
	n.serve(v4.any)
	n.run("table netdev t { chain c { type filter hook egress device lo priority 0; policy drop; }; }\n", "nft", "-f", "-")
	require.False(t, n.sender.Clone(copiesFor(n.ranks(v4, 2), 1000, 3000)))
	require.Contains(t, n.logged.String(), "did not reach the program")
}

func TestAnotherNamespaceIsLeftAlone(t *testing.T) {
	n := newNetwork(t)
	n.serve(v4.any)
	copies := copiesFor([]*udp.Conn{n.listen(v4.first), n.listen(v4.second)}, 1000, 3000)
	n.atRanks(func() {
		require.False(t, n.sender.Clone(copies))
		require.Zero(t, n.attached())
	})
}

func TestSwitchesShareLoopbackUpToItsLimit(t *testing.T) {
	n := newNetwork(t)
	ranks := n.ranks(v4, 2)
	copies := copiesFor(ranks, 1000, 3000)
	n.serve(v4.any)
	require.True(t, n.sender.Clone(copies))
	n.expect(ranks[0], copies[0])
	first := n.sender
	n.serve(v4.any)
	var fillers []io.Closer
	for range 100 {
		filler, err := Open(n.conn.Addr(), 1, n.fanout.log)
		require.NoError(t, err)
		t.Cleanup(filler.Close)
		if filler.attach() != nil {
			break
		}
		fillers = append(fillers, filler.link)
	}
	require.False(t, n.sender.Clone(copies))
	require.Contains(t, n.logged.String(), "as many eBPF programs")
	require.True(t, first.Clone(copies))
	n.expect(ranks[0], copies[0])

	require.NoError(t, fillers[0].Close())
	n.pass(retryInterval)
	require.True(t, n.sender.Clone(copies))
	require.Equal(t, n.from(v4.first), n.expect(ranks[0], copies[0]))
}

func TestOtherLoopbackTrafficIsUntouchedAndCloseDetaches(t *testing.T) {
	n := newNetwork(t)
	n.serve("::")
	require.True(t, n.sender.Clone(copiesFor(n.ranks(v4, 2), 1000, 3000)))
	require.Equal(t, 1, n.attached())
	for _, addr := range []string{"127.0.0.1", "::1"} {
		local := n.listen(addr)
		r := copiesFor([]*udp.Conn{local}, 1000, 3000)[0]
		n.plain(r)
		require.Equal(t, n.from(addr), n.expect(local, r))
	}
	n.fanout.Close()
	require.Zero(t, n.attached())
	require.EqualValues(t, 2, n.fanout.Cloned())
}

func TestAKilledProcessLeavesNoProgram(t *testing.T) {
	if os.Getenv("FANOUT_VICTIM") != "" {
		f, err := Open(netip.MustParseAddrPort("0.0.0.0:9"), 1, slog.Default())
		require.NoError(t, err)
		defer f.Close()
		require.NoError(t, f.attach())
		fmt.Println("attached")
		time.Sleep(time.Minute)
		return
	}
	n := newNetwork(t)
	victim := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	victim.Env = append(os.Environ(), "FANOUT_VICTIM=1")
	said, err := victim.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, victim.Start())
	line, _ := bufio.NewReader(said).ReadString('\n')
	require.Equal(t, "attached\n", line)
	require.Equal(t, 1, n.attached())
	require.NoError(t, victim.Process.Kill())
	require.Error(t, victim.Wait())
	for start := time.Now(); n.attached() > 0; time.Sleep(10 * time.Millisecond) {
		require.Less(t, time.Since(start), 5*time.Second)
	}
}

func TestOpenNeedsJustThePrivilegesThatItNames(t *testing.T) {
	need.Root(t)
	runtime.LockOSThread() // the thread ends with the test
	open := func(low, high uint32) error {
		sets := [2]unix.CapUserData{{Effective: low, Permitted: low}, {Effective: high, Permitted: high}}
		require.NoError(t, unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]))
		f, err := Open(netip.MustParseAddrPort("0.0.0.0:9"), 1, slog.Default())
		if err == nil {
			f.Close()
		}
		return err
	}
	require.NoError(t, open(1<<unix.CAP_NET_ADMIN, 1<<(unix.CAP_BPF-32)))
	require.EqualError(t, open(0, 0), "fan-out in the kernel needs root, or the capabilities CAP_BPF and CAP_NET_ADMIN")
}

func TestATrialSendsBothWaysAndEnds(t *testing.T) {
	n := newNetwork(t)
	n.serve(v4.any)
	n.sender.judge = judge{}
	copies := copiesFor(n.ranks(v4, 2), 1000, 3000)
	for range 2 * trialSamples {
		if !n.sender.Clone(copies) {
			time.Sleep(time.Millisecond) // a slow socket
			n.sender.SentSingly()
		}
	}
	require.EqualValues(t, 2*trialSamples, n.fanout.Cloned())
	require.Contains(t, n.logged.String(), "used=true")
}

func TestVanishingClonesPauseAndWarnOnce(t *testing.T) {
	n := newNetwork(t)
	n.serve(v4.any)
	copies := copiesFor(n.ranks(v4, 8), 100, 300)
	for range 2 {
		for range fewestCopies / 8 {
			require.True(t, n.sender.Clone(copies))
			n.resent += 8 * 3
		}
		n.pass(lookInterval)
		require.False(t, n.sender.Clone(copies))
		n.pass(2 * firstPause)
	}
	require.Equal(t, 1, strings.Count(n.logged.String(), "level=WARN"))
}

func TestCloningDoesNotAllocate(t *testing.T) {
	n := newNetwork(t)
	n.serve(v4.any)
	n.sender.judge = judge{winner: cloning}
	n.fanout.log = slog.New(slog.DiscardHandler)
	copies := copiesFor(n.ranks(v4, 3), 100, 300)
	require.NotNil(t, n.sender.prepare(0, copies))
	n.sender.router.recheck = math.MaxInt64 // asking the kernel allocates, once in a routeLifetime
	for _, r := range n.sender.router.routes {
		r.expires = math.MaxInt64
	}
	require.Zero(t, testing.AllocsPerRun(1, func() {
		for range 4 * trialSamples {
			n.pass(time.Second) // through trials
			if !n.sender.Clone(copies) {
				n.sender.declinedAt -= time.Second
				n.sender.SentSingly()
			}
		}
	}))
	require.NotZero(t, n.fanout.Cloned())
}

// BenchmarkFanOut reports the time of sending alone, which over veth includes delivery to the ranks' sockets.
func BenchmarkFanOut(b *testing.B) {
	for w, name := range []string{singly: "singly", cloning: "cloning"} {
		b.Run(name, func(b *testing.B) {
			n := newNetwork(b)
			n.serve(v4.any)
			ranks := n.ranks(v4, 8)
			copies := copiesFor(ranks, 1472, 44*1472+80)
			sending, received := time.Duration(0), 0
			for b.Loop() {
				start := time.Now()
				if method(w) == singly || !n.sender.Clone(copies) {
					for _, r := range copies {
						n.plain(r)
					}
				}
				sending += time.Since(start)
				for _, rank := range ranks {
					rank.Read(func(packet.Path, []byte) { received++ })
				}
			}
			require.EqualValues(b, w*b.N*8, n.fanout.Cloned())
			require.InEpsilon(b, b.N*8*45, received, 0.01)
			b.ReportMetric(float64(sending)/float64(b.N), "send-ns/op")
		})
	}
}
