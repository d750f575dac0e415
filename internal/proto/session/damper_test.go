package session

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const ms = time.Millisecond

func TestDamperHoldsLongerAfterEachFailure(t *testing.T) {
	var d Damper
	now := time.Hour
	require.True(t, d.Answered(now))
	failsFor := func(hold time.Duration) {
		d.Failed(now)
		require.False(t, d.Answered(now) || d.Answered(now+hold-1), hold)
		now += hold
		require.True(t, d.Answered(now), hold)
	}
	for _, hold := range []time.Duration{250, 500, 1000, 2000, 3000, 3000} {
		failsFor(hold * ms)
	}
	now += forgiven + 1
	failsFor(250 * ms)
}

func TestDamperStartsAgainAfterSilence(t *testing.T) {
	var d Damper
	d.Failed(0)
	d.Answered(0)
	d.Silent()
	require.False(t, d.Answered(200*ms) || d.Answered(449*ms))
	require.True(t, d.Answered(450*ms))
}
