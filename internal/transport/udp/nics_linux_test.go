//go:build !portable

package udp

import (
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestALinkIsANICIfAllItsTrafficSharesAWire(t *testing.T) {
	nics := nicsAmong([]link{
		{index: 1, flags: unix.IFF_LOOPBACK},
		{index: 2}, {index: 3, kind: "vlan", parent: 2},
		{index: 4, kind: "bridge"}, {index: 5, master: 4},
		{index: 6, kind: "bridge"}, {index: 7, master: 6}, {index: 8, master: 6}, {index: 9, kind: "vlan", parent: 6},
		{index: 10, kind: "openvswitch"},
	})
	require.Equal(t, []int{2, 3, 4, 5, 7, 8}, nics.indexes)
}

func TestLoopbackHasARouteButNoNIC(t *testing.T) {
	require.Equal(t, 1, routeLink(Localhost))
	require.Zero(t, ListNICs().Towards(Localhost))
}
