package paths

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/braid-collectives/braid/bench/internal/compare"
	"github.com/braid-collectives/braid/bench/internal/stats"
	"github.com/braid-collectives/braid/bench/internal/stream"
)

// An outage is a fault and its repair, and the times of the sums around them.
type outage struct {
	strike, repair func() error

	hit    []time.Duration // of the sums that were under way while it struck
	during []time.Duration // of those after them, before the repair
}

// steady waits for the end of the sum that is under way, and times the next n.
func steady(ctx context.Context, j *stream.Job, n int) ([]time.Duration, error) {
	if _, err := endOfCurrent(ctx, j); err != nil {
		return nil, err
	}
	return next(ctx, j, n)
}

func next(ctx context.Context, j *stream.Job, n int) ([]time.Duration, error) {
	sums, err := j.Sums(ctx, n)
	return stream.Times(sums), err
}

// endOfCurrent follows the job until a sum ends later than now, and returns the sums that it saw end.
func endOfCurrent(ctx context.Context, j *stream.Job) ([]stream.Sum, error) {
	first, now := len(j.Completed), stream.Now()
	err := j.Until(ctx, "the end of the sum under way", func() bool {
		return len(j.Completed) > first && j.Completed[len(j.Completed)-1].End > now
	})
	return j.Completed[first:], err
}

// play strikes at a random moment in the middle of a sum, times n more sums, and repairs. A sum must
// have just ended, and usual is how long one takes.
func (o *outage) play(ctx context.Context, j *stream.Job, usual time.Duration, n int) error {
	if err := j.Follow(ctx, time.Duration((0.2+0.5*rand.Float64())*float64(usual))); err != nil {
		return err
	}
	if err := o.strike(); err != nil {
		return err
	}
	hit, err := endOfCurrent(ctx, j)
	if err != nil {
		return err
	}
	o.hit = stream.Times(hit)
	if o.during, err = next(ctx, j, n); err != nil {
		return err
	}
	return o.repair()
}

// slowest takes in the later sums too, since a stall may come late or come again.
func (o *outage) slowest() time.Duration { return slices.Max(slices.Concat(o.hit, o.during)) }

func (s *stage) timesRow(label string, times []time.Duration) float64 {
	return s.row(label, compare.Timing{Times: times})
}

// sayStall also sets the slowest sum against those that followed, which tells a pause from lost bandwidth.
func (s *stage) sayStall(label string, o *outage, usual time.Duration) {
	s.Say("  %-44s %6d ms      (slowest sum %d ms; median %d ms before, %d ms after)", label, (o.slowest() - usual).Milliseconds(),
		o.slowest().Milliseconds(), usual.Milliseconds(), stats.Median(o.during).Milliseconds())
}
