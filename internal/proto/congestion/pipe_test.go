package congestion

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestPipeIsNeverShortOfWhatThePathHolds(t *testing.T) {
	const each, limit = 50 * time.Microsecond, 1 << 20
	for _, roundTrip := range []time.Duration{100 * time.Microsecond, 5 * time.Millisecond, 200 * time.Millisecond} {
		holds := int(roundTrip / each)
		var p Pipe
		p.Observe(holds, 0)
		require.Equal(t, limit, p.Size(roundTrip, limit), "no queue has shown where the path is full")
		for _, train := range []int{holds + 1, 2 * holds, 20 * holds} {
			for range 100 {
				p.Observe(train, time.Duration(train-holds)*each)
				require.GreaterOrEqual(t, p.Size(roundTrip, limit), holds)
			}
		}
		require.LessOrEqual(t, p.Size(roundTrip, limit), holds*11/10)
	}
}
