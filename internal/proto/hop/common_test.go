package hop

import (
	"net/netip"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/qos"
)

// An offering is the levels that each shard has data in.
type offering [][]uint8

func (o offering) feed(b *bottleneck) func() {
	return func() {
		for shard, levels := range o {
			for _, level := range levels {
				b.offerAt(shard, level, false, 200)
			}
		}
	}
}

func TestLanesShareALinkByWeightAcrossShards(t *testing.T) {
	for _, rate := range []string{"rate 200mbit", "# measured"} {
		for _, o := range []offering{{{0}, {1}}, {{1}, {0}}, {{0}, {0}, {0, 1}}, {{0, 1}, {0, 1}}, {{1}, {1}, {0}}} {
			b := newBottleneck(t, rate)
			require.InDeltaSlice(t, []float64{0.2, 0.8, 0}, b.shares(t, o.feed(b)), 0.03, "%s, %v", rate, o)
			require.InDeltaSlice(t, []float64{1, 0, 0}, b.shares(t, offering{nil, {0}}.feed(b)), 0.03, "%s, after %v", rate, o)
		}
	}
}

// The tables are the same whoever holds the data, so one shard shows what several must do.
func TestHighTableAndItsLimitHoldAcrossShards(t *testing.T) {
	for _, limit := range []uint8{0, 2, 255} {
		shares := func(o offering) []float64 {
			b := newBottleneck(t, "rate 200mbit")
			for _, p := range b.shards {
				p.scheduler.policy.Tables.HighLimit = limit
			}
			return b.shares(t, o.feed(b))
		}
		alone := shares(offering{{1, 2}})
		require.InDeltaSlice(t, alone, shares(offering{{1}, {2}}), 0.02, "limit %d", limit)
		require.InDeltaSlice(t, alone, shares(offering{{2}, {1}, {1, 2}}), 0.02, "limit %d", limit)
	}
}

func TestShardsKeepToAStatedRateTogetherAndTakeTurns(t *testing.T) {
	b := newBottleneck(t, "rate 90mbit")
	require.InDeltaSlice(t, []float64{0.45, 0, 0}, b.shares(t, offering{{0}, {0}, {0}}.feed(b)), 0.01)
	for _, p := range b.shards[1:] {
		require.InEpsilon(t, b.near.Sent, p.Sent, 0.05)
	}
}

func TestHighLaneMeetsNoQueueOfAnotherShard(t *testing.T) {
	b := newBottleneck(t, "rate 200mbit")
	parts := b.shares(t, func() {
		offering{{1}, {0}}.feed(b)()
		if b.now%(7*time.Millisecond) == 0 {
			b.offerAt(int(b.now/time.Millisecond%3), 2, false, 1)
		}
	})
	require.Greater(t, parts[0]+parts[1], 0.95)
	require.Less(t, slices.Max(b.delays[2]), 3*time.Millisecond)
}

func TestShardThatDoesNotRunHoldsUpNoOther(t *testing.T) {
	for _, rate := range []string{"rate 200mbit", "# measured"} {
		b := newBottleneck(t, rate)
		both := offering{{0}, {1}}.feed(b)
		b.run(t, 100*time.Millisecond, both)
		b.asleep = b.shards[1]
		require.InDeltaSlice(t, []float64{1, 0, 0}, b.shares(t, both), 0.03, rate)
		b.asleep = nil
		require.InDeltaSlice(t, []float64{0.2, 0.8, 0}, b.shares(t, both), 0.03, rate)
	}
}

func TestCommonLinkGoesWithItsLastEgress(t *testing.T) {
	b := newBottleneck(t, "\n")
	b.run(t, time.Millisecond, offering{{0}, {1}}.feed(b))
	b.hops[1][0].Close()
	require.Len(t, b.common.links, 1)
	b.shards[1].Govern(nil)
	require.Empty(t, b.common.links)
	b.hops[12][0].Close()
}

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
