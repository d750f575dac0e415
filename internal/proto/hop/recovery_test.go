package hop

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestProbeTimerBacksOffAndLeavesOutItsOwnPauses(t *testing.T) {
	const first = 60 * ms
	var timer probeTimer
	for _, wait := range []time.Duration{first, 2 * first, maxBackoff, maxBackoff} {
		timer.probeDue = false
		timer.expire(timer.activeAt+wait-1, first)
		require.False(t, timer.probeDue)
		timer.expire(timer.activeAt+time.Hour, first)
		require.True(t, timer.probeDue)
	}
	require.Equal(t, 3*first+2*maxBackoff, timer.silence)
	timer.reset(timer.activeAt)
	require.Equal(t, first, timer.timeout(first))
}
