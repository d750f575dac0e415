package stats

import (
	"slices"
	"strconv"
	"time"
)

// Percentiles are in microseconds. One is nil unless some sample lies beyond it, which takes 10 samples
// for P90 and 100 for P99: with fewer it would only be the maximum under another name.
type Percentiles struct {
	Samples int      `json:"samples"`
	P50     float64  `json:"p50"`
	P90     *float64 `json:"p90"`
	P99     *float64 `json:"p99"`
}

// PercentilesOf takes the median, and the others by nearest rank. There must be at least one time.
func PercentilesOf(times []time.Duration) Percentiles {
	sorted := slices.Sorted(slices.Values(times))
	return Percentiles{Samples: len(sorted), P50: Microseconds(Median(sorted)), P90: nearestRank(sorted, 90), P99: nearestRank(sorted, 99)}
}

func nearestRank(sorted []time.Duration, percent int) *float64 {
	rank := (len(sorted)*percent + 99) / 100
	if rank == len(sorted) {
		return nil
	}
	return new(Microseconds(sorted[rank-1]))
}

// Cell is a percentile as a table shows it.
func Cell(percentile *float64) string {
	if percentile == nil {
		return "-"
	}
	return strconv.FormatFloat(*percentile, 'f', 1, 64)
}
