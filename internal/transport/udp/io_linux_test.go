//go:build !portable

package udp

import (
	"bytes"
	"encoding/binary"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/braid-collectives/braid/internal/proto/packet"
)

func (s *socket) needGSO() {
	if gso, _ := s.Offloads(); !gso {
		s.t.Skip("this kernel has no UDP GSO")
	}
}

// needWholeBatches asks the kernel itself: Debian's 5.10 takes UDP_GRO, and cuts up batches on loopback all the same.
func needWholeBatches(t *testing.T) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	require.NoError(t, err)
	defer func() { _ = unix.Close(fd) }()
	require.NoError(t, unix.Bind(fd, &unix.SockaddrInet4{Addr: Localhost.As4()}))
	self, err := unix.Getsockname(fd)
	require.NoError(t, err)
	_ = unix.SetsockoptInt(fd, unix.IPPROTO_UDP, unix.UDP_GRO, 1)
	require.NoError(t, unix.SetsockoptInt(fd, unix.IPPROTO_UDP, unix.UDP_SEGMENT, 100))
	batch := make([]byte, 200)
	require.NoError(t, unix.Sendto(fd, batch, 0, self))
	n, err := unix.Read(fd, batch)
	require.NoError(t, err)
	if n < len(batch) {
		t.Skip("this kernel has no UDP GRO on loopback")
	}
}

func TestRunArrivesAsOneMessage(t *testing.T) {
	a, b := listen(t, "127.0.0.1", Options{}), listen(t, "127.0.0.1", Options{})
	a.needGSO()
	needWholeBatches(t)
	b.expect(a.send(b.path(), 1000, 1000, 10))
	require.EqualValues(t, 2010, b.in.headers[0].length)
}

func TestSegmentedSendFails(t *testing.T) {
	a, b := listen(t, "127.0.0.1", Options{}), listen(t, "127.0.0.1", Options{})
	a.needGSO()
	require.NoError(t, unix.SetsockoptInt(a.FD(), unix.SOL_SOCKET, unix.SO_NO_CHECK, 1))
	for range 2 {
		b.expect(a.send(b.path(), 5, 1000, 1000, 1000, 10))
	}
	require.Equal(t, 1, strings.Count(a.log.String(), "cannot segment"))
}

func TestNoAllocation(t *testing.T) {
	a, b, out := listen(t, "127.0.0.1", Options{}), listen(t, "0.0.0.0", Options{}), packet.NewOutbox()
	to, payload, received := packet.Path{Remote: netip.AddrPortFrom(Localhost, b.Addr().Port())}, make([]byte, 1000), 0
	count := func(packet.Path, []byte) { received++ }
	require.Zero(t, testing.AllocsPerRun(10, func() {
		for range 100 {
			for range 20 {
				out.Data(to, append(out.Tail(), payload...))
			}
			a.Write(out)
			b.Read(count)
		}
	}))
	require.Positive(t, received)
}

func FuzzParseControl(f *testing.F) {
	control, field := appendControl(make([]byte, 0, 128), unix.IPPROTO_UDP, unix.UDP_GRO, 4)
	binary.NativeEndian.PutUint32(field, 1472)
	control, _ = appendControl(control, unix.IPPROTO_IP, unix.IP_PKTINFO, unix.SizeofInet4Pktinfo)
	control, field = appendControl(control, unix.IPPROTO_IPV6, unix.IPV6_PKTINFO, unix.SizeofInet6Pktinfo)
	*(*[16]byte)(field) = Localhost.As16()
	for n := range len(control) + 1 {
		f.Add(control[:n])
	}
	f.Fuzz(func(t *testing.T, control []byte) {
		local, segment, _ := parseControl(bytes.Clone(control))
		require.False(t, local.Is4In6())
		require.True(t, segment == 0 || bytes.Contains(control, binary.NativeEndian.AppendUint32(nil, uint32(segment))))
	})
}

// A standIn clones every other offer, by a socket of its own.
type standIn struct {
	*socket
	offers, singly int
}

func (s *standIn) Clone(copies []packet.Run) bool {
	s.offers++
	if s.offers%2 == 0 {
		return false
	}
	for _, r := range copies {
		out := packet.NewOutbox()
		for datagram := range slices.Chunk(r.Bytes, r.Segment) {
			out.Data(r.Path, append(out.Tail(), datagram...))
		}
		s.Write(out)
	}
	return true
}

func (s *standIn) SentSingly() { s.singly++ }

func TestCopiesKeepTheirPlaceWhoeverSendsThem(t *testing.T) {
	from, a, b := listen(t, "127.0.0.1", Options{}), listen(t, "127.0.0.1", Options{}), listen(t, "127.0.0.1", Options{})
	cloner := &standIn{socket: listen(t, "127.0.0.1", Options{})}
	from.CloneBy(cloner)
	out := packet.NewOutbox()
	var toA, toB [][]byte
	for i := range 4 {
		toA = append(toA, queue(out, packet.Path{Remote: a.Addr()}, 50+i)...)
		out.Cut()
		shared := queue(out, packet.Path{Remote: a.Addr()}, 100+i, 100+i, 30)
		out.Repeat([]packet.Path{{Remote: b.Addr()}})
		toA, toB = append(toA, shared...), append(toB, shared...)
	}
	require.False(t, from.Write(out))
	a.expect(toA)
	b.expect(toB)
	require.Equal(t, []int{4, 2}, []int{cloner.offers, cloner.singly})
}

func TestARefusalToSegmentCostsOnlyItsOwnPathAndOnlyForAWhile(t *testing.T) {
	a, b, c := listen(t, "127.0.0.1", Options{}), listen(t, "127.0.0.2", Options{}), listen(t, "127.0.0.3", Options{})
	a.needGSO()
	needWholeBatches(t)
	whole := func(to *socket) bool {
		to.expect(a.send(packet.Path{Remote: to.Addr()}, 1000, 1000, 10))
		return to.in.headers[0].length == 2010
	}
	require.NoError(t, unix.SetsockoptInt(a.FD(), unix.SOL_SOCKET, unix.SO_NO_CHECK, 1))
	require.False(t, whole(b))
	require.NoError(t, unix.SetsockoptInt(a.FD(), unix.SOL_SOCKET, unix.SO_NO_CHECK, 0))
	require.True(t, whole(c))
	require.False(t, whole(b))
	for runs := 0; !whole(b); runs++ {
		require.Less(t, runs, 5000)
	}
}
