// Package stats turns the times that ranks measure into the figures that are reported.
package stats

import (
	"slices"
	"time"

	"github.com/braid-collectives/braid/internal/median"
)

// Median is the middle value, or the mean of the middle two.
func Median[T ~int64 | ~float64](values []T) T {
	low, high := median.Middle(slices.Clone(values))
	return low + (high-low)/2
}

// Goodput is the bits of a tensor over the time that it took, in Mbit/s.
func Goodput(bytes int64, elapsed time.Duration) float64 {
	return float64(bytes) * 8 / 1e6 / elapsed.Seconds()
}

// Microseconds is a duration in the unit that tables use.
func Microseconds(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }
