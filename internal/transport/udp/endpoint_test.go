package udp

import (
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/wire"
)

func TestResolve(t *testing.T) {
	for _, c := range []struct {
		text, bind, dial string
		loopback         bool
	}{
		{" 127.0.0.1:7400\n", "127.0.0.1:7400", "127.0.0.1:7400", true},
		{"[::ffff:127.0.0.2]:1", "127.0.0.2:1", "127.0.0.2:1", true},
		{"[::1]:0", "[::1]:0", "[::1]:0", true},
		{"localhost:65535", "127.0.0.1:65535", "127.0.0.1:65535", true},
		{":7400", "[::]:7400", "127.0.0.1:7400", false},
		{"0.0.0.0:7400", "0.0.0.0:7400", "127.0.0.1:7400", false},
	} {
		e, err := Resolve(t.Context(), c.text)
		require.NoError(t, err)
		require.Equal(t, []any{c.bind, c.dial, c.loopback}, []any{e.Bind(true).String(), e.Dialable().Addrs[0].String(), e.Loopback()})
	}
}

func TestResolveRefuses(t *testing.T) {
	for text, want := range map[string]string{
		"": "not host:port", "7400": "not host:port", "::1:7400": "brackets", "udp://127.0.0.1:1": "not host:port",
		"127.0.0.1:": "port", "127.0.0.1:65536": "65535", "127.0.0.1:-1": "port", "127.0.0.1:http": "port",
		"[fe80::1%lo]:1": "link-local", "[ff01::1]:1": "multicast",
	} {
		_, err := Resolve(t.Context(), text)
		require.ErrorContains(t, err, want, text)
	}
}

func TestNameBindsEveryInterfaceOnlyIfOpen(t *testing.T) {
	e := Endpoint{Addrs: []netip.AddrPort{netip.MustParseAddrPort("127.0.1.1:7400")}, Named: true}
	require.Equal(t, "[::]:7400", e.Bind(true).String())
	require.Equal(t, "127.0.1.1:7400", e.Bind(false).String())
}

func FuzzSplitHostPort(f *testing.F) {
	for _, seed := range []string{"head:7400", "[::1]:0", ":1", " a:065535 ", "[]:", "a:b:c", "!0:0"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		host, port, err := splitHostPort(text)
		if err != nil {
			require.ErrorContains(t, err, strconv.Quote(text))
			return
		}
		again, samePort, err := splitHostPort(fmt.Sprintf("[%s]:%d", host, port))
		require.NoError(t, err)
		require.Equal(t, []any{host, port}, []any{again, samePort})
	})
}

func TestRailsPutRealInterfacesFirst(t *testing.T) {
	at := netip.MustParseAddr
	all := Interfaces{
		{Localhost, 8972, inward, "lo", "lo"}, {at("198.19.0.1"), 1472, inward, "docker0", "docker0"},
		{at("2001:2::1"), 1452, network, "eth0", "eth0"}, {at("198.18.0.1"), 1472, network, "eth0", "eth0"},
	}
	require.Equal(t, []string{"lo", "docker0", "eth0"}, all.Names())
	require.Equal(t, all[:2], all.Only(func(names ...string) bool { return names[0] == "docker0" }))
	s := listen(t, "127.0.0.1", Options{})
	hosts := func(all Interfaces, bound string) (hosts []string) {
		for _, r := range all.Rails(netip.AddrPortFrom(at(bound), s.Addr().Port()), nil) {
			hosts = append(hosts, fmt.Sprint(r.Addr.Addr(), " ", r.Datagram))
		}
		return hosts
	}
	require.Equal(t, []string{"198.18.0.1 1472", "2001:2::1 1452", "198.19.0.1 1472", "127.0.0.1 8972"}, hosts(all, "::"))
	require.Equal(t, []string{"198.18.0.1 1472", "198.19.0.1 1472", "127.0.0.1 8972"}, hosts(all, "0.0.0.0"))
	require.Equal(t, []string{"127.0.0.1 8972"}, hosts(all, "127.0.0.1"))

	for i := range byte(2 * wire.MaxRails) {
		all = append(all, address{netip.AddrFrom4([4]byte{198, 19, 1, i}), 1472, inward, "docker0", "docker0"})
	}
	crowded := hosts(all, "::")
	require.Len(t, crowded, wire.MaxRails)
	require.Equal(t, []string{"198.18.0.1 1472", "127.0.0.1 8972"}, []string{crowded[0], crowded[wire.MaxRails-1]})
}

func TestATunnelKeepsAPlaceAmongManyNICs(t *testing.T) {
	var all Interfaces
	for i := range byte(2 * wire.MaxRails) {
		all = append(all, address{Addr: netip.AddrFrom4([4]byte{198, 18, i, 1}), reach: network, link: fmt.Sprint("eth", i)})
	}
	all = append(all, address{Addr: netip.MustParseAddr("198.19.0.1"), reach: tunnel, link: "wg0"})
	lead := all[9]
	require.Equal(t, Interfaces{lead, all[0], all[1], all[len(all)-1]}, all.best(4, []netip.Addr{lead.Addr}))
}

func TestLoopbackIsListedWithItsMTU(t *testing.T) {
	all, err := ListInterfaces()
	require.NoError(t, err)
	lo, err := net.InterfaceByName("lo")
	require.NoError(t, err)
	require.EqualValues(t, min(lo.MTU-28, wire.MaxDatagram), all.Towards(listen(t, "127.0.0.1", Options{}).Addr()).Datagram)
}
