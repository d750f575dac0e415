package survey

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/maxlen"
	"github.com/braid-collectives/braid/internal/site/keyfile"
	"github.com/braid-collectives/braid/internal/site/topology/format"
	"github.com/braid-collectives/braid/switchd/server"
	"github.com/braid-collectives/braid/wire"
)

func TestTree(t *testing.T) {
	type ids = []wire.Nonce
	for want, switches := range map[string][]Switch{
		"SwitchName=l9 Nodes=a\nSwitchName=l10 Nodes=n[9-10]\nSwitchName=s Switches=l[9-10]\nSwitchName=s_2 Switches=l[9-10]\nSwitchName=core Switches=s\n": {
			{5, "core", ids{3}, nil}, {3, "s", ids{2, 1, 1, 4, 5}, nil}, {4, "s", ids{1, 2, 3}, nil},
			{1, "l10", ids{3, 4}, []string{"n10", "n9"}}, {2, "l9", ids{3, 4}, []string{"a"}},
		},
		"SwitchName=unnamed Nodes=b\nSwitchName=rack_1_ Nodes=a_z\nSwitchName=fabric Switches=unnamed,rack_1_\n": {
			{1, "rack[1]", ids{2}, []string{"a z"}}, {2, "", ids{1}, []string{"b"}},
		},
	} {
		f, err := Tree(switches)
		require.NoError(t, err)
		conf, err := format.Conf(f.Default())
		require.NoError(t, err)
		assert.Equal(t, want, conf)
	}
	_, err := Tree([]Switch{{ID: 1, Name: "idle"}})
	assert.ErrorContains(t, err, "run a job")
}

func TestAnotherHostsLoopbackIsThatHost(t *testing.T) {
	link := wire.Contact{Switch: &wire.Neighbour{Addr: netip.MustParseAddrPort("127.0.0.1:7")}}
	_, links := digest(&wire.Surveyed{Contacts: []wire.Contact{link}}, netip.MustParseAddr("192.0.2.1"))
	assert.Equal(t, "192.0.2.1:7", links[0].Switch.Addr.String())
}

func TestCrawlReadsEveryPageOfEverySwitch(t *testing.T) {
	listen := func(name string, peers ...string) *server.Server {
		s, err := server.Listen(server.Config{Name: name, Peers: peers})
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, s.Close()) })
		return s
	}
	own, err := keyfile.Own()
	require.NoError(t, err)
	const spokes = maxlen.PageContacts + 2
	hub, last := listen("hub"), (*server.Server)(nil)
	for i := range spokes {
		last = listen(fmt.Sprint("spoke", i), hub.Addr().String())
	}
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		switches, err := Crawl(t.Context(), []netip.AddrPort{last.Addr(), last.Addr()}, own, false)
		require.NoError(c, err)
		require.Len(c, switches, spokes+1)
		require.Equal(c, "hub", switches[1].Name)
		require.Len(c, switches[1].Neighbours, spokes)
	}, 30*time.Second, 20*time.Millisecond)

	_, err = Crawl(t.Context(), []netip.AddrPort{hub.Addr()}, wire.Key("not the switches' key"), false)
	assert.ErrorContains(t, err, "wrong key")
}

func TestCrawlOfASilentSwitchEndsWithItsContext(t *testing.T) {
	silent, err := net.ListenPacket("udp", "127.0.0.1:0")
	require.NoError(t, err)
	defer func() { require.NoError(t, silent.Close()) }()
	ctx, cancel := context.WithTimeout(t.Context(), askEvery/2)
	defer cancel()
	_, err = Crawl(ctx, []netip.AddrPort{netip.MustParseAddrPort(silent.LocalAddr().String())}, nil, false)
	assert.ErrorIs(t, err, context.DeadlineExceeded)
}
