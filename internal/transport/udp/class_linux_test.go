//go:build !portable

package udp

import (
	"log/slog"
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/braid-collectives/braid/internal/proto/packet"
)

func TestPathsMarkOverridesTheSockets(t *testing.T) {
	for _, c := range []struct{ from, to string }{{"127.0.0.1", "127.0.0.1"}, {"::", "127.0.0.1"}, {"::", "::1"}} {
		receiver, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.ParseIP(c.to)})
		if err != nil {
			t.Log("no IPv6 here:", err)
			continue
		}
		defer func() { _ = receiver.Close() }()
		raw, _ := receiver.SyscallConn()
		require.NoError(t, raw.Control(func(fd uintptr) {
			_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_IP, unix.IP_RECVTOS, 1)
			_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_IPV6, unix.IPV6_RECVTCLASS, 1)
		}))
		sender, err := Listen(netip.AddrPortFrom(netip.MustParseAddr(c.from), 0), Options{TrafficClass: 10 << 2, Log: slog.New(slog.DiscardHandler)})
		require.NoError(t, err)
		defer sender.Close()
		to := netip.AddrPortFrom(netip.MustParseAddr(c.to), receiver.LocalAddr().(*net.UDPAddr).AddrPort().Port())
		for mark, dscp := range map[packet.Mark]byte{0: 10, packet.MarkOf(0): 0, packet.MarkOf(46): 46} {
			out, control := packet.NewOutbox(), make([]byte, 128)
			out.Control(packet.Path{Remote: to, Class: mark}, append(out.Tail(), 1))
			require.False(t, sender.Write(out))
			require.NoError(t, receiver.SetReadDeadline(time.Now().Add(time.Minute)))
			_, n, _, _, err := receiver.ReadMsgUDP(make([]byte, 8), control)
			require.NoError(t, err)
			_, _, class := parseControl(control[:n])
			require.Equal(t, dscp<<2|ecnCapable, class, "%+v", c)
		}
	}
}
