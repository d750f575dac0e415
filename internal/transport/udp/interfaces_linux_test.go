//go:build !portable

package udp

import (
	"net/netip"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestLinksAreJudgedByKindPortsAndRoutes(t *testing.T) {
	const on = unix.IFF_UP | unix.IFF_RUNNING
	for name, c := range map[string]struct {
		link
		port            string // the kind of a link in it
		gateway, source bool
		want            reach
	}{
		"a NIC, whatever its name":   {link: link{name: "tap0", flags: on}, want: network},
		"a bond":                     {link: link{kind: "bond", flags: on}, want: network},
		"a NIC with no cable":        {link: link{flags: unix.IFF_UP}, gateway: true, want: unplugged},
		"a VPN":                      {link: link{kind: "wireguard", flags: on}, gateway: true, want: tunnel},
		"a bridge of containers":     {link: link{kind: "bridge", flags: on}, port: "veth", want: inward},
		"a bridge of guests":         {link: link{kind: "bridge", flags: on}, port: "tun", want: inward},
		"a bridge over a VLAN":       {link: link{kind: "bridge", flags: on}, port: "vlan", want: network},
		"a bridge over a tunnel":     {link: link{kind: "bridge", flags: on}, port: "vxlan", want: tunnel},
		"a bridge with a gateway":    {link: link{kind: "bridge", flags: on}, port: "veth", gateway: true, want: network},
		"a container's second link":  {link: link{kind: "veth", flags: on, foreignPeer: true}, want: nextDoor},
		"addresses of services":      {link: link{kind: "dummy", flags: on}, want: inward},
		"a routed host's own, on lo": {link: link{flags: on | unix.IFF_LOOPBACK}, source: true, want: network},
	} {
		addr := netip.MustParseAddr("198.18.0.1")
		c.index = 1
		all := judge([]link{c.link, {index: 2, master: 1, kind: c.port, flags: on}}, []linkAddress{{Addr: addr, link: 1}},
			gateways{map[int]bool{1: c.gateway}, map[netip.Addr]bool{addr: c.source}})
		require.Equal(t, c.want, all[0].reach, name)
	}
}

func FuzzParseNetlink(f *testing.F) {
	for _, table := range []int{unix.RTM_GETLINK, unix.RTM_GETADDR, unix.RTM_GETROUTE} {
		text, _ := syscall.NetlinkRIB(table, unix.AF_UNSPEC)
		messages, _ := syscall.ParseNetlinkMessage(text)
		for _, m := range messages[:min(len(messages), 4)] {
			f.Add(m.Data)
		}
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		l, _ := parseLink(body)
		require.NotContains(t, l.name+l.kind, "\x00")
		a, ok := parseAddress(body)
		require.Equal(t, ok, a.IsValid())
		require.True(t, parseRouteLink(body) == 0 || len(body) > unix.SizeofNlMsghdr+unix.SizeofRtMsg)
		r, _ := parseGatewayRoute(body)
		require.LessOrEqual(t, len(r.links), len(body)/unix.SizeofRtNexthop)
	})
}
