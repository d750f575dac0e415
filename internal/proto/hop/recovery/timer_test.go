package recovery

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/hop/rail"
)

func TestProbeTimerBacksOffAndLeavesOutItsOwnPauses(t *testing.T) {
	const initial = 60 * time.Millisecond
	var timer ProbeTimer
	for _, wait := range []time.Duration{initial, 2 * initial, rail.MaxBackoff, rail.MaxBackoff} {
		timer.probeDue = false
		timer.expire(timer.activeAt+wait-1, initial)
		require.False(t, timer.probeDue)
		timer.expire(timer.activeAt+time.Hour, initial)
		require.True(t, timer.probeDue)
	}
	require.Equal(t, 3*initial+2*rail.MaxBackoff, timer.silence)
	timer.reset(timer.activeAt)
	require.Equal(t, initial, timer.timeout(initial))
}
