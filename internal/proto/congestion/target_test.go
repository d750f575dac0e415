package congestion

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const us = time.Microsecond

func TestTargetOutlastsJitterAndSomeRoundTrips(t *testing.T) {
	for _, c := range []struct{ late, roundTrip, target time.Duration }{
		{0, us, 12 * us}, {0, 100 * us, 1200 * us}, {0, 50 * ms, MaxTarget}, {us, us, 125 * us}, {30 * us, us, 2 * ms}, {50 * us, us, MaxTarget},
	} {
		var j Jitter
		for range leastWakeups {
			require.Zero(t, j.Punctuality(), "too few wake-ups are known")
			j.Woke(time.Second, c.late)
		}
		require.Equal(t, c.target, j.Punctuality().Target(c.roundTrip), "%+v", c)
	}
}

func TestOnePauseCountsForSeconds(t *testing.T) {
	var j Jitter
	j.Woke(0, ms)
	now := time.Duration(0)
	for ; j.Punctuality() == 0; now += 100 * ms {
		require.Less(t, now, 3*jitterLife)
		j.Woke(now, 0)
	}
	require.GreaterOrEqual(t, now, jitterLife)
}
