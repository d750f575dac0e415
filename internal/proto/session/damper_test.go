package session

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const ms = time.Millisecond

func TestDamperHoldsLongerAfterEachFailure(t *testing.T) {
	var d damper
	now := time.Hour
	require.True(t, d.answered(now))
	failsFor := func(hold time.Duration) {
		d.failed(now)
		require.False(t, d.answered(now) || d.answered(now+hold-1), hold)
		now += hold
		require.True(t, d.answered(now), hold)
	}
	for _, hold := range []time.Duration{250, 500, 1000, 2000, 3000, 3000} {
		failsFor(hold * ms)
	}
	now += forgiven + 1
	failsFor(250 * ms)
}

func TestDamperStartsAgainAfterSilence(t *testing.T) {
	var d damper
	d.failed(0)
	d.answered(0)
	d.silent()
	require.False(t, d.answered(200*ms) || d.answered(449*ms))
	require.True(t, d.answered(450*ms))
}
