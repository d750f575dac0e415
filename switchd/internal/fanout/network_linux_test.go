//go:build system

package fanout

import (
	"encoding/binary"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"net/netip"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/testing/addrconf"
	"github.com/braid-collectives/braid/internal/testing/need"
	"github.com/braid-collectives/braid/internal/transport/udp"
)

// A family has the switch's two addresses, and the ranks': two on the link, and one behind a gateway.
type family struct {
	name, any, first, second string
	ranks                    []string
}

var (
	v4       = family{"v4", "0.0.0.0", "10.0.0.1", "10.0.0.9", []string{"10.0.0.2", "10.0.0.3", "10.1.0.1"}}
	v6       = family{"v6", "::", "fd00::1", "fd00::9", []string{"fd00::2", "fd00::3", "fd01::1"}}
	families = []family{v4, v6}
)

// A network is two namespaces that end with the test, joined by a veth. The test's thread is in the switch's.
type network struct {
	testing.TB
	near, far *os.File
	conn      *udp.Conn
	fanout    *Fanout
	sender    *sender
	logged    strings.Builder
	resent    uint64
}

func newNetwork(t testing.TB) *network {
	need.Root(t)
	runtime.LockOSThread()
	n := &network{TB: t}
	n.far, n.near = n.newNamespace(), n.newNamespace()
	n.ip(fmt.Sprintf("link add near type veth peer name far netns /proc/%d/fd/%d", os.Getpid(), n.far.Fd()),
		"link set lo up", "link set near up", "addr add 10.0.0.1/24 dev near", "addr add 10.0.0.9/24 dev near",
		"addr add fd00::1/64 dev near nodad", "addr add fd00::9/64 dev near nodad preferred_lft 0",
		"route add 10.1.0.0/24 via 10.0.0.2", "route add fd01::/64 via fd00::2")
	n.atRanks(func() {
		n.set("ipv4/conf/all/arp_ignore", "1") // so that only the gateway leads to what is behind it
		n.ip("link set lo up", "link set far up", "addr add 10.0.0.2/24 dev far", "addr add 10.0.0.3/24 dev far",
			"addr add fd00::2/64 dev far nodad", "addr add fd00::3/64 dev far nodad",
			"addr add 10.1.0.1/32 dev lo", "addr add fd01::1/128 dev lo nodad")
		require.NoError(n, addrconf.Await())
	})
	require.NoError(n, addrconf.Await())
	return n
}

func (n *network) newNamespace() *os.File {
	require.NoError(n, unix.Unshare(unix.CLONE_NEWNET))
	f, err := os.Open(ownNamespace)
	require.NoError(n, err)
	n.Cleanup(func() { _ = f.Close() })
	return f
}

func (n *network) atRanks(do func()) {
	require.NoError(n, unix.Setns(int(n.far.Fd()), unix.CLONE_NEWNET))
	do()
	require.NoError(n, unix.Setns(int(n.near.Fd()), unix.CLONE_NEWNET))
}

func (n *network) run(input, program string, args ...string) string {
	cmd := exec.Command(need.Program(n, program), args...)
	cmd.Stdin = strings.NewReader(input)
	said, err := cmd.CombinedOutput()
	require.NoError(n, err, "%s", said)
	return string(said)
}

func (n *network) ip(lines ...string) { n.run(strings.Join(lines, "\n")+"\n", "ip", "-batch", "-") }

func (n *network) set(name, value string) {
	require.NoError(n, os.WriteFile("/proc/sys/net/"+name, []byte(value), 0))
}

// noOffloads makes the kernel segment and sum in software, and the receiver verify.
func (n *network) noOffloads(device string) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	require.NoError(n, err)
	defer unix.Close(fd)
	for _, command := range []uint32{unix.ETHTOOL_STXCSUM, unix.ETHTOOL_SRXCSUM} {
		request := struct {
			name  [unix.IFNAMSIZ]byte
			value *[2]uint32
			_     [16]byte
		}{value: &[2]uint32{command, 0}}
		copy(request.name[:], device)
		_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), unix.SIOCETHTOOL, uintptr(unsafe.Pointer(&request)))
		require.Zero(n, errno)
	}
}

func (n *network) listen(addr string) *udp.Conn {
	c, err := udp.Listen(netip.AddrPortFrom(netip.MustParseAddr(addr), 0), udp.Options{Log: slog.New(slog.DiscardHandler)})
	require.NoError(n, err)
	n.Cleanup(c.Close)
	return c
}

// serve opens the switch's socket, with a sender that has settled on cloning.
func (n *network) serve(addr string) {
	n.conn = n.listen(addr)
	f, err := Open(n.conn.Addr(), 3, slog.New(slog.NewTextHandler(&n.logged, nil)))
	require.NoError(n, err)
	n.Cleanup(f.Close)
	n.fanout, n.sender = f, f.Sender(2, func() (uint64, uint64) { return 0, n.resent }).(*sender)
	n.sender.judge = judge{winner: cloning, nextTrial: math.MaxInt64}
}

func (n *network) ranks(f family, count int) (ranks []*udp.Conn) {
	n.atRanks(func() {
		for i := range count {
			ranks = append(ranks, n.listen(f.ranks[i%len(f.ranks)]))
		}
	})
	return ranks
}

// plain sends as package udp does, but leaves the bytes where they are.
func (n *network) plain(r packet.Run) {
	control := make([]byte, unix.CmsgSpace(2))
	h := (*unix.Cmsghdr)(unsafe.Pointer(&control[0]))
	h.Level, h.Type = unix.IPPROTO_UDP, unix.UDP_SEGMENT
	h.SetLen(unix.CmsgLen(2))
	binary.NativeEndian.PutUint16(control[unix.CmsgLen(0):], uint16(r.Segment))
	addr, port := r.Path.Remote.Addr(), int(r.Path.Remote.Port())
	var to unix.Sockaddr = &unix.SockaddrInet6{Addr: addr.As16(), Port: port}
	if n.conn.Addr().Addr().Is4() {
		to = &unix.SockaddrInet4{Addr: addr.As4(), Port: port}
	}
	if err := unix.Sendmsg(n.conn.FD(), r.Bytes, control, to, 0); err != nil {
		n.Fatal(err)
	}
}

// expect returns where a run came from, once a rank has received just that.
func (n *network) expect(rank *udp.Conn, runs ...packet.Run) (from []netip.AddrPort) {
	n.Helper()
	var want, got []string
	for _, r := range runs {
		for rest := r.Bytes; len(rest) > 0; rest = rest[min(r.Segment, len(rest)):] {
			want = append(want, string(rest[:min(r.Segment, len(rest))]))
		}
	}
	for waits := 0; len(got) < len(want) && waits < 300; {
		if ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(rank.FD()), Events: unix.POLLIN}}, 10); ready <= 0 {
			waits++
		}
		rank.Read(func(p packet.Path, datagram []byte) {
			got = append(got, string(datagram))
			if len(from) == 0 || from[len(from)-1] != p.Remote {
				from = append(from, p.Remote)
			}
		})
	}
	require.Equal(n, len(want), len(got), "datagrams at %v", rank.Addr())
	for i := range want {
		require.True(n, want[i] == got[i], "datagram %d at %v differs", i, rank.Addr())
	}
	return from
}

func (n *network) attached() int {
	found, err := link.QueryPrograms(link.QueryOptions{Target: loopbackIndex, Attach: ebpf.AttachTCXEgress})
	require.NoError(n, err)
	return len(found.Programs)
}

func copiesFor(ranks []*udp.Conn, segment, size int) (copies []packet.Run) {
	bytes := make([]byte, size)
	for i := range bytes {
		bytes[i] = byte(rand.Uint32())
	}
	for _, rank := range ranks {
		copies = append(copies, packet.Run{Path: packet.Path{Remote: rank.Addr()}, Segment: segment, Bytes: bytes})
	}
	return copies
}
