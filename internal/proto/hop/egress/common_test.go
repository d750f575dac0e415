package egress

import (
	"net/netip"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/qos"
)

func TestShardsMayAskAtOnce(t *testing.T) {
	const shards, turns = 4, 2000
	var common Common
	var wg sync.WaitGroup
	addr := netip.MustParseAddr("192.0.2.1")
	link := common.hold(addr)
	tables := qos.Tables{Low: []qos.Entry{{Lane: 0, Weight: 1}, {Lane: 1, Weight: 4}}}
	for shard := range uint8(shards) {
		wg.Go(func() {
			for range turns {
				l, lanes := common.hold(addr), uint16(1)<<(shard%2)
				a, _ := l.ask(0, &request{shard: shard, tables: &tables, claimed: lanes, ready: lanes, until: packet.Never, datagram: 1000, quantum: 4000, paced: true})
				l.spend(shard, a.lane, a.bytes)
				l.pay(0, time.Microsecond)
				common.release(addr)
			}
		})
	}
	wg.Wait()
	require.EqualValues(t, shards*turns*time.Microsecond, link.paidUntil.Load())
	require.Equal(t, 1, link.holders)
}
