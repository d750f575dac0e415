package congestion

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const perPacket = time.Microsecond

func TestDrainLearnsTheRateOnlyFromABusyPath(t *testing.T) {
	var d Drain
	d.Observe(10, time.Second, time.Second+10*perPacket)
	require.Zero(t, d.Takes(100), "it idled before these")
	d.Observe(20, time.Second, time.Second+30*perPacket)
	d.Observe(1, 2*time.Second, 2*time.Second)
	require.Equal(t, 100*perPacket, d.Takes(100))
	require.Equal(t, 2*time.Second+5*perPacket, d.EmptyAt(5, time.Second))
	require.Equal(t, 3*time.Second+5*perPacket, d.EmptyAt(5, 3*time.Second))
}

func TestDrainForgetsAStallThoughThePathIsNeverBusyAgain(t *testing.T) {
	var d Drain
	now := time.Second
	d.Observe(1, 0, now)
	for range 300 {
		now += 10 * perPacket
		d.Observe(10, now, now)
	}
	require.InEpsilon(t, perPacket, d.Takes(1), 0.01)
}
