package meter

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/wire"
)

const ms = time.Millisecond

func TestBusyTimeIsThatWithAnythingOutstanding(t *testing.T) {
	var m Meter
	m.Sent(10 * ms)
	m.Sent(12 * ms)
	m.Settled(13*ms, 1)
	require.Equal(t, 4*ms, m.Reading(14*ms).Busy)
	m.Settled(15*ms, 1)
	m.Settled(20*ms, 0)
	m.Sent(30 * ms)
	require.Equal(t, 6*ms, m.Reading(31*ms).Busy)
}

func TestAReportHasWhatIsNewSinceTheLast(t *testing.T) {
	var m Meter
	for _, floor := range []time.Duration{ms, 20 * ms} {
		for _, delay := range []time.Duration{floor, 5 * floor, 5 * floor, 5 * floor} {
			m.Delivered++
			m.Observe(0, delay, delay)
		}
		r, ok := m.Report(0, wire.Party{})
		require.Equal(t, []any{true, uint32(4), 4 * floor}, []any{ok, r.Packets, r.Delay})
		require.InEpsilon(t, floor, r.Floor, 0.25)
	}
	_, ok := m.Report(0, wire.Party{})
	require.False(t, ok)
}

func TestTheShortestRoundTripIsForgotten(t *testing.T) {
	var m Meter
	require.Equal(t, 9*ms, m.RoundTrip(9*ms))
	m.Observe(0, ms, 0)
	for i, want := range []time.Duration{ms, 5 * ms} {
		m.Observe(time.Duration(i+1)*roundTripLife, 5*ms, 0)
		require.Equal(t, want, m.RoundTrip(9*ms))
	}
}
