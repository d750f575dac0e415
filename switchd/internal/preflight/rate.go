package preflight

import (
	"context"
	"slices"
	"time"

	"github.com/braid-collectives/braid/client/allreduce"
)

const (
	firstTrial = 64 << 10 // bytes; trials double from here
	lastTrial  = 64 << 20
	repeats    = 3
)

// bestRate doubles a transfer until it is long, and returns the best of several at that length. So a stall of the
// machine does not pass for a slow path, nor the burst that a shaper lets through for a fast one.
func bestRate(long time.Duration, transfer func(length int) (time.Duration, error)) (rate float64, err error) {
	for length, tries := firstTrial, 0; tries < repeats; {
		took, err := transfer(length)
		if err != nil {
			return 0, err
		}
		if took < long && length < lastTrial {
			length, tries, rate = 2*length, 0, 0
		} else {
			tries++
			rate = max(rate, 8*float64(length)/max(took, 1).Seconds())
		}
	}
	return rate, nil
}

// timeSums returns the goodput of an allreduce, and the length at which it was measured.
func timeSums(ctx context.Context, g *allreduce.Group, trial time.Duration) (rate float64, longest int, err error) {
	rate, err = bestRate(trial, func(length int) (time.Duration, error) {
		longest = length
		return timeSum(ctx, g, slices.Repeat([]float32{1}, length/4))
	})
	return rate, longest, err
}

// timeSum gives all ranks the time of the slowest.
func timeSum(ctx context.Context, g *allreduce.Group, values []float32) (time.Duration, error) {
	if err := g.Barrier(ctx); err != nil {
		return 0, err
	}
	began := time.Now()
	if err := allreduce.Sum(ctx, g, values); err != nil {
		return 0, err
	}
	took := []time.Duration{time.Since(began)}
	err := allreduce.Max(ctx, g, took)
	return took[0], err
}
