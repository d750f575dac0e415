package xdp

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"
)

func flowTo(port int) flow { return flow{to: netip.AddrPortFrom(envelope4.to.Addr(), uint16(port))} }

func TestOnlyDataTakesRoomInTheTable(t *testing.T) {
	table := newTable()
	table.find(flowTo(0), false)
	require.Empty(t, table.entries)

	for port := range maxFlows + 10 {
		table.find(flowTo(port), true)
	}
	require.Len(t, table.entries, maxFlows)
	for range maxIdle + 1 {
		table.find(flowTo(1), true)
		table.find(flowTo(2), false)
		table.sweep()
	}
	require.Equal(t, []flow{flowTo(1)}, table.sweep())
}

func TestOneRunToAStaleNeighbourIsLeftToTheKernel(t *testing.T) {
	table, f := newTable(), flowTo(1)
	require.Nil(t, table.find(f, true))
	table.set(<-table.asked, route{socket: new(socket), stale: true})
	require.Nil(t, table.find(f, true))
	require.NotNil(t, table.find(f, true))
}
