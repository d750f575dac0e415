package sim

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// isolated times a sum that follows a barrier, in Mbit/s.
func (s *shaped) isolated(kib int) float64 {
	s.t.Helper()
	s.sumBytes(0)
	return float64(kib<<13) / 1e6 / s.sumBytes(kib<<10).Seconds()
}

func TestIsolatedSumsOfMiddlingSizeFillTheLinks(t *testing.T) {
	t.Parallel()
	s := star(t, 8, 1, true)
	s.sum(2) // opens the windows
	for kib := 256; kib <= 1024; kib += 96 {
		require.Greater(t, s.isolated(kib), 0.9*s.mbit, "%d KiB", kib)
	}
}

// The queue that a rank allows itself comes on top of what the path holds.
func TestIsolatedSumIsNotHeldBackByARoundTrip(t *testing.T) {
	t.Parallel()
	const oneWay, kib = 1500 * time.Microsecond, 1024
	s := newShaped(t, 200)
	for _, r := range []string{"0", "1", "2"} {
		s.pipe(r, "leaf").foreign, s.pipe("leaf", r).foreign = oneWay, oneWay
	}
	s.addRanks(3, 3, []string{"leaf"}, s.addSwitch("leaf").addr)
	s.sum(8)
	for range 20 {
		s.sumBytes(8 << 10)
	}
	require.Less(t, s.sumBytes(kib<<10), 4*oneWay+s.pipe("0", "leaf").takes(kib<<10)*5/4)
}
