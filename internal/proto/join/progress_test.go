package join

import (
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/maxlen"
	"github.com/braid-collectives/braid/wire"
)

var silentAddr = netip.MustParseAddrPort("[2001:db8::1]:1")

func TestRefusalIsFinalOnlyIfNoOtherPlaceIsLeft(t *testing.T) {
	n := newNetwork(t)
	two := func(c *Config) { c.Key, c.Directories = nil, []netip.AddrPort{directoryAddr, silentAddr} }
	apart, oneName := n.start(1, 2, two), n.start(1, 2, two, func(c *Config) { c.Places = [][]netip.AddrPort{c.Directories} })
	n.run(aliasGrace - 100*ms)
	require.True(t, oneName.Role().Seeking)
	n.run(time.Minute)
	n.refused("192.0.2.1:1 refused: wrong key", oneName)
	require.True(t, apart.Role().Seeking)
	n.says(apart, "no answer from [2001:db8::1]:1; 192.0.2.1:1 refused: wrong key")
}

func TestRankOutOfReachIsToldFromOneThatIsLate(t *testing.T) {
	n := newNetwork(t)
	zero := n.start(0, 3, func(c *Config) { c.Card.Rails[0].Addr = netip.MustParseAddrPort("203.0.113.1:1") })
	n.run(time.Second)
	require.Contains(t, zero.Doubt(n.now), "has not started, or a firewall")
	two := n.start(2, 3)
	n.run(stuckAfter + time.Second)
	const nat = "rank 0 is seen at 198.51.100.0, which it does not offer: behind NAT, give it BRAID_ADVERTISE=198.51.100.0"
	n.says(zero, "still waiting for ranks 1-2; rank 2 started, and cannot reach this process at [203.0.113.1:1]; "+nat)
	n.says(two, "rank 0 (host-0) does not answer at [203.0.113.1:1]; "+nat)
	require.Empty(t, zero.Doubt(n.now))
	zero.Resign()
	n.run(time.Second)
	n.says(two, "rank 0 (host-0) has gone, and did not answer at [203.0.113.1:1]; "+nat)
}

func TestDirectoryKeepsTheLatestStuckRanks(t *testing.T) {
	d := newDesk()
	d.lookup(t, 1, claimBy(1))
	var want []wire.Rank
	for r := range wire.Rank(3 * maxlen.Stuck) {
		d.lookup(t, 2, &wire.Lookup{Stuck: &r})
		want = append(want, r)
	}
	h := wire.Handshake{Nonce: 1, Message: claimBy(1)}
	h.Cookie = d.ask(t, clientAddr, h).Cookie
	require.Equal(t,
		&wire.Seen{Asker: clientAddr, Owner: &clientAddr, Stuck: want[2*maxlen.Stuck:]},
		d.ask(t, clientAddr, h).Message.(*wire.Found).Seen)
}
