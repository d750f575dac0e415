package steer

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/wire"
)

func TestSwitchesOnOneMachineAreToldApartByTag(t *testing.T) {
	us := uplinksTo(4)
	for i, id := range []wire.Nonce{7, 8, 1<<16 + 9, 2<<16 + 9} {
		attach(t, us.Firsts()[i], id)
	}
	addr := func(i int) netip.AddrPort { return us.Firsts()[i].Addr }
	side, elsewhere := netip.AddrPortFrom(netip.IPv6Loopback(), 40000), netip.MustParseAddrPort("[2001:db8::1]:7400")
	require.Equal(t, addr(0), us.Origin(side, 7))
	require.Equal(t, addr(1), us.Origin(side, 8))
	require.Equal(t, addr(1), us.Origin(addr(0), 8), "it has taken the port of one that died")
	require.Equal(t, addr(0), us.Origin(addr(0), 99), "it has restarted")
	require.Equal(t, elsewhere, us.Origin(elsewhere, 7))
	require.Equal(t, side, us.Origin(side, 9), "two have that tag")
	require.Equal(t, addr(2), us.Origin(addr(2), 9))
	require.Equal(t, addr(3), us.Origin(addr(3), 9))
}
