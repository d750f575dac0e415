package udp

import (
	"bytes"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

type socket struct {
	*Conn
	t   *testing.T
	log strings.Builder
}

func listen(t *testing.T, host string, o Options) *socket {
	s := &socket{t: t}
	o.Log = slog.New(slog.NewTextHandler(&s.log, nil))
	addr := netip.MustParseAddr(host)
	if addr.Is6() {
		probe, err := net.ListenPacket("udp", "[::1]:0")
		if err != nil {
			t.Skip("no IPv6: ", err)
		}
		require.NoError(t, probe.Close())
	}
	var err error
	s.Conn, err = Listen(netip.AddrPortFrom(addr, 0), o)
	require.NoError(t, err)
	t.Cleanup(s.Close)
	return s
}

// queue adds data of the given lengths to an outbox, each datagram with bytes of its own, and returns copies.
func queue(out *packet.Outbox, to packet.Path, lengths ...int) (datagrams [][]byte) {
	for i, n := range lengths {
		datagram := bytes.Repeat([]byte{byte(i + n)}, n)
		out.Data(to, append(out.Tail(), datagram...))
		datagrams = append(datagrams, datagram)
	}
	return datagrams
}

func (s *socket) send(to packet.Path, lengths ...int) [][]byte {
	out := packet.NewOutbox()
	datagrams := queue(out, to, lengths...)
	require.False(s.t, s.Write(out))
	require.Empty(s.t, out.Runs())
	return datagrams
}

// expect reads exactly the given datagrams, and returns where the last came from.
func (s *socket) expect(want [][]byte) (from packet.Path) {
	s.t.Helper()
	var got [][]byte
	for deadline := time.Now().Add(20 * time.Second); len(got) < len(want) && time.Now().Before(deadline); {
		if !s.Read(func(p packet.Path, datagram []byte) { from, got = p, append(got, bytes.Clone(datagram)) }) {
			time.Sleep(time.Millisecond)
		}
	}
	require.Equal(s.t, len(want), len(got))
	require.True(s.t, slices.EqualFunc(want, got, bytes.Equal))
	return from
}

func (s *socket) path() packet.Path { return packet.Path{Remote: s.Addr()} }

func TestOffloadsOnAndOff(t *testing.T) {
	// Without GSO the first runs take more than one system call, which ends inside a run.
	lengths := slices.Concat(slices.Repeat([]int{300}, 100), []int{7, 1, wire.MaxDatagram, wire.MaxDatagram, 1472, 1472, 1472})
	for _, host := range []string{"127.0.0.1", "::1"} {
		for _, o := range []Options{{}, {NoGSO: true}, {NoGRO: true}, {NoGSO: true, NoGRO: true}} {
			t.Run(fmt.Sprintf("%s NoGSO=%v NoGRO=%v", host, o.NoGSO, o.NoGRO), func(t *testing.T) {
				a, b := listen(t, host, o), listen(t, host, o)
				gso, gro := a.Offloads()
				require.False(t, gso && o.NoGSO || gro && o.NoGRO)
				require.Equal(t, a.path(), b.expect(a.send(b.path(), lengths...)))
				require.Equal(t, b.path(), a.expect(b.send(a.path(), lengths...)))
				require.Empty(t, a.log.String())
			})
		}
	}
}

// The kernel ends a batch at the message that it refuses, and reports the error only when that one comes first.
func TestPartialSendLosesOnlyWhatIsRefused(t *testing.T) {
	for _, o := range []Options{{}, {NoGSO: true}} {
		a, b, out := listen(t, "127.0.0.1", o), listen(t, "127.0.0.1", o), packet.NewOutbox()
		gso, _ := a.Offloads()
		want := queue(out, b.path(), 100, 100)
		queue(out, packet.Path{Remote: netip.AddrPortFrom(Localhost, 0)}, 50, 50) // EINVAL, as from a blackhole route
		want = append(want, queue(out, b.path(), 200, 200)...)
		require.False(t, a.Write(out))
		b.expect(want)
		require.Equal(t, gso, a.gso, "a bad destination is no reason to stop segmenting")
		require.Empty(t, a.log.String())
	}
}

func TestRefusedDataIsLoggedOnce(t *testing.T) {
	a, out := listen(t, "127.0.0.1", Options{}), packet.NewOutbox()
	partial := wire.AppendControl(nil, wire.Sender{}, &wire.Poll{})
	partial[6] = byte(wire.KindPartial)
	for range 3 {
		out.Control(packet.Path{Remote: netip.AddrPortFrom(Localhost, 0)}, append(out.Tail(), partial...))
	}
	require.False(t, a.Write(out))
	require.Equal(t, 1, strings.Count(a.log.String(), "refuses to send data"))
}

func TestWildcardAnswersFromWhereItWasReached(t *testing.T) {
	for _, c := range [][3]string{{"0.0.0.0", "127.0.0.1", "127.0.0.9"}, {"::", "127.0.0.1", "127.0.0.9"}, {"::", "::1", "::1"}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			server, client := listen(t, c[0], Options{}), listen(t, c[1], Options{})
			dialled := netip.AddrPortFrom(netip.MustParseAddr(c[2]), server.Addr().Port())
			from := server.expect(client.send(packet.Path{Remote: dialled}, 500, 500))
			require.Equal(t, packet.Path{Remote: client.Addr(), Local: dialled.Addr()}, from)
			require.Equal(t, dialled, client.expect(server.send(from, 500, 500, 3)).Remote)
		})
	}
}

func TestEmptyAndOverlongDatagrams(t *testing.T) {
	s := listen(t, "127.0.0.1", Options{NoGRO: true})
	c, err := net.Dial("udp", s.Addr().String())
	require.NoError(t, err)
	for _, n := range []int{0, 30_000, 1} {
		_, err := c.Write(make([]byte, n))
		require.NoError(t, err)
	}
	require.NoError(t, c.Close())
	cut := len(s.receiveSpace(0))
	require.Greater(t, cut, wire.MaxDatagram)
	s.expect([][]byte{{}, make([]byte, cut), {0}})
}

func TestBufferIsWhatTheKernelGave(t *testing.T) {
	require.Equal(t, 64<<10, listen(t, "127.0.0.1", Options{Buffer: 64 << 10}).Buffer())
	require.Less(t, listen(t, "127.0.0.1", Options{Buffer: 1<<31 - 1}).Buffer(), 1<<30)
}

func TestPortInUse(t *testing.T) {
	s := listen(t, "127.0.0.1", Options{})
	_, err := Listen(s.Addr(), Options{})
	require.ErrorIs(t, err, unix.EADDRINUSE)
	require.ErrorContains(t, err, s.Addr().String())
}

func TestEverySourceHasTheTrafficClassAndOffersECN(t *testing.T) {
	s := listen(t, "127.0.0.1", Options{TrafficClass: 137})
	for source := range uint8(2) {
		class, err := unix.GetsockoptInt(s.source(source), unix.IPPROTO_IP, unix.IP_TOS)
		require.NoError(t, err)
		require.Equal(t, map[bool]int{true: 136 | ecnCapable, false: 136}[readsMarks], class)
	}
}
