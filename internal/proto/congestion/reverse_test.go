package congestion

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestReverseDelayIsToldFromForwardDelayWhateverTheClocks(t *testing.T) {
	for _, origin := range []time.Duration{0, 3 * time.Second, 1000 * time.Hour} {
		for _, ppm := range []time.Duration{-200, 0, 200} {
			var r ReverseDelay
			var now time.Duration
			// hold keeps two queues for a second, and returns what is then known of the second.
			hold := func(there, back time.Duration) time.Duration {
				for range 1000 {
					now += ms
					sent := now - back
					r.Observe(now, uint32(origin+sent+sent*ppm/1e6), there+back)
				}
				return r.Queued()
			}
			require.Zero(t, hold(0, 0))
			require.Zero(t, hold(8*ms, 0))
			require.InDelta(t, 5*ms, hold(8*ms, 5*ms), float64(ms/2))
			for range 60 {
				require.LessOrEqual(t, hold(8*ms, 5*ms), 5*ms, "drift never hides the forward delay")
			}
			require.Zero(t, hold(0, 0))
			require.InDelta(t, 20*ms, hold(0, 20*ms), float64(ms/2))
		}
	}
}
