package hop

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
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
			for _, p := range b.policies {
				p.Tables.HighLimit = limit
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
