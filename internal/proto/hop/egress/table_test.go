package egress

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/qos"
)

var here, there = netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("192.0.2.2")

func governed(t *testing.T, c *Common, shard uint8) *Table {
	policy, err := qos.Parse("policy", "version 1\n", nil)
	require.NoError(t, err)
	table := NewTable(c, shard)
	table.Govern(policy)
	return &table
}

func TestAnEgressGoesWithItsLastHop(t *testing.T) {
	table := governed(t, new(Common), 0)
	a, b := table.Attach(nil, here, ""), table.Attach(nil, here, "")
	require.Same(t, a, b)
	a = table.Attach(a, there, "")
	require.Len(t, table.all, 2)
	table.Detach(table.Attach(b, here, ""))
	require.Len(t, table.all, 1)
	table.Detach(a)
	require.Empty(t, table.all)
}

func TestACommonLinkGoesWithItsLastEgress(t *testing.T) {
	var common Common
	first, second := governed(t, &common, 0), governed(t, &common, 1)
	a, b := first.Attach(nil, here, ""), second.Attach(nil, here, "")
	require.Same(t, a.link, b.link)
	first.Detach(a)
	require.Len(t, common.links, 1)
	second.Govern(nil)
	require.Empty(t, common.links)
	second.Detach(b)
}
