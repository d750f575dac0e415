package fanout

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// traffic offers 8 copies of 45 datagrams every 5 ms. A lost copy is resent whole, 50 ms later.
type traffic struct {
	guard
	now          time.Duration
	sent, resent uint64
	due          [10]uint64
}

func (f *traffic) run(length time.Duration, cloneEvery int, cloneLoss, plainLoss float64) (pauses []time.Duration) {
	f.counts = func() (uint64, uint64) { return f.sent, f.resent }
	random := rand.New(rand.NewPCG(1, 2))
	for turn, end := 0, f.now+length; f.now < end; turn, f.now = turn+1, f.now+5*time.Millisecond {
		due, loss := &f.due[turn%len(f.due)], plainLoss
		f.sent, f.resent, *due = f.sent+*due+8*45, f.resent+*due, 0
		if f.look(f.now) {
			pauses = append(pauses, f.pause)
		}
		if turn%cloneEvery == 0 && !f.paused(f.now) {
			f.cloned(f.now, 8, 8*45)
			loss = cloneLoss
		}
		for range 8 {
			if random.Float64() < loss {
				*due += 45
			}
		}
	}
	return pauses
}

func TestOrdinaryLossNeverPauses(t *testing.T) {
	for _, cloneEvery := range []int{1, 2, 100} {
		require.Empty(t, new(traffic).run(10*time.Minute, cloneEvery, 0.05, 0.05), cloneEvery)
	}
}

func TestVanishingClonesPauseSoon(t *testing.T) {
	for _, cloneEvery := range []int{1, 2} {
		require.Len(t, new(traffic).run(time.Second, cloneEvery, 1, 0), 1, cloneEvery)
	}
}

func TestPausesGrowToALimitAndAreForgotten(t *testing.T) {
	var f traffic
	pauses := f.run(time.Hour, 1, 1, 0)
	require.Equal(t, []time.Duration{firstPause, 2 * firstPause, 4 * firstPause}, pauses[:3])
	require.Equal(t, longestPause, pauses[len(pauses)-1])
	require.Empty(t, f.run(3*longestPause, 1, 0, 0))
	require.Equal(t, firstPause, f.run(2*windowLength, 1, 1, 0)[0])
}

func TestCountsThatFallAreNoLoss(t *testing.T) {
	require.False(t, window{sent: 900, resent: 50, datagrams: 100}.vanished(1000, 10))
}
