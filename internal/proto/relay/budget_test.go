package relay

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/wire"
)

func TestShardsAndSlotsShareOneBudget(t *testing.T) {
	const memory = 16 * grantCost
	b := new(budget)
	first, second := newAllowances(b, memory), newAllowances(b, memory)
	require.True(t, first.packets.covers(packetFloor+6*grantBytes))
	require.False(t, second.packets.covers(packetFloor+3*grantBytes), "packets get half")
	b.slots.Store(7 * grantCost)
	var claim int64
	require.True(t, second.sessions.resize(&claim, sessionFloor+grantBytes))
	require.False(t, second.sessions.resize(&claim, claim+1))

	require.Nil(t, first.settle(0, 0), "it has just needed them")
	repay := first.settle(settleEvery, 0)
	require.False(t, second.sessions.resize(&claim, claim+1), "the garbage is still there")
	repay()
	require.True(t, second.sessions.resize(&claim, claim+1))
}

func TestGrantsGoBackOnceTheGarbageIsCollected(t *testing.T) {
	f := withMemory(t, 64<<20)
	var done []func()
	f.Collect = func(repay func()) { done = append(done, repay) }
	_, sender := f.jumboJob(1)
	sender.pour(0, 1000)
	f.wait(time.Minute)
	require.Positive(t, f.budget.heap.Load())
	for _, repay := range done {
		repay()
	}
	require.Zero(t, f.budget.heap.Load())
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
			ranks := f.job(epoch, size)
			ranks[0].announce(1)
			ranks[1].contribute()
		}
		f.inbox = nil
		require.Less(t, liveHeap()-before, f.sessions.claimed+f.fragments.Booked()+f.fragments.Spare())
	}
}
