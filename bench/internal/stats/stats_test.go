package stats

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestMedian(t *testing.T) {
	values := []float64{100, 1, 4, 2}
	assert.Equal(t, 3.0, Median(values))
	assert.Equal(t, []float64{100, 1, 4, 2}, values, "the caller's order is kept")
	assert.Equal(t, 4.0, Median(values[:3]))
	assert.Equal(t, time.Second, Median([]time.Duration{time.Second}))
}

func TestUnits(t *testing.T) {
	assert.Equal(t, 16.0, Goodput(1_000_000, 500*time.Millisecond))
	assert.Equal(t, 1.5, Microseconds(1500*time.Nanosecond))
}

func TestAPercentileNeedsASampleBeyondIt(t *testing.T) {
	for _, want := range []Percentiles{
		{Samples: 1, P50: 1},
		{Samples: 9, P50: 5},
		{Samples: 10, P50: 5.5, P90: new(9.0)},
		{Samples: 99, P50: 50, P90: new(90.0)},
		{Samples: 100, P50: 50.5, P90: new(90.0), P99: new(99.0)},
		{Samples: 101, P50: 51, P90: new(91.0), P99: new(100.0)},
	} {
		var times []time.Duration
		for i := want.Samples; i > 0; i-- {
			times = append(times, time.Duration(i)*time.Microsecond)
		}
		assert.Equal(t, want, PercentilesOf(times))
	}
}
