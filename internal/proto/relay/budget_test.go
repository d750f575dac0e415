package relay

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/relay/budget"
	"github.com/braid-collectives/braid/wire"
)

func TestGrantsGoBackOnceTheGarbageIsCollected(t *testing.T) {
	shared := new(budget.Budget)
	f := newFixture(t)
	var done []func()
	cfg := Config{Key: testKey, Memory: 64 << 20, Buffer: 1 << 20, Random: f.self.Random, Log: f.self.Log}
	cfg.Collect = func(repay func()) { done = append(done, repay) }
	f.Switch = newShard(cfg, f.self, shared, cfg.Random)
	defer f.Close()
	_, sender := f.jumboJob(1)
	sender.pour(0, 1000)
	f.wait(time.Minute)
	require.Positive(t, shared.Heap.Load())
	for _, repay := range done {
		repay()
	}
	require.Zero(t, shared.Heap.Load())
}

// A rank gives its switch up if nothing is acknowledged for about a second.
func TestHeldBackRankHasLittleCreditAndIsStillAcknowledged(t *testing.T) {
	f := withMemory(t, 0)
	_, sender := f.jumboJob(1)
	sender.pour(0, 500)
	f.wait(longestHold - 100*ms)
	sender.take()
	taken := f.Stats().Partials
	sender.pour(0, 1)
	f.wait(100 * ms)
	require.Empty(t, sender.take())

	sender.seq--
	sender.pour(0, 2)
	f.wait(10 * ms)
	var ack wire.Ack
	require.NoError(t, ack.Parse(sender.take()[0]))
	require.EqualValues(t, 1, ack.Credit)
	require.Equal(t, taken+1, f.Stats().Partials)
}

func TestClaimsCoverWhatJobsAndMembersTake(t *testing.T) {
	for _, size := range []int{2, 200} {
		f, before := withMemory(t, 64<<20), liveHeap()
		for epoch := range wire.Epoch(400 / size) {
			ranks := f.attachAll(epoch, size)
			ranks[0].announce(1)
			ranks[1].contribute()
		}
		f.inbox = nil
		require.Less(t, liveHeap()-before, f.upkeep.memory.Sessions.Claimed()+f.pool.Booked()+f.pool.Spare())
	}
}
