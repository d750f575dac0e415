package diagnose

import (
	"cmp"
	"context"
	"io"
	"sync"
	"time"

	"github.com/braid-collectives/braid/bench/internal/option"
	"github.com/braid-collectives/braid/bench/internal/printer"
	"github.com/braid-collectives/braid/bench/internal/stream"
)

// Healthy counts the verdicts of a job to which nothing is done.
type Healthy struct {
	Setup
	For  time.Duration `default:"10m" help:"How long to run on each network."`
	Busy int           `placeholder:"N" help:"Threads that spin meanwhile."`
}

// Run prints every verdict, advice included.
func (c Healthy) Run(ctx context.Context, out io.Writer) error {
	if err := cmp.Or(option.Between("--for", c.For, time.Second, 24*time.Hour), option.Between("--busy", c.Busy, 0, 1024)); err != nil {
		return err
	}
	var spinners sync.WaitGroup
	defer spinners.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	for range c.Busy {
		spinners.Go(func() {
			for ctx.Err() == nil {
				continue
			}
		})
	}
	p := printer.Printer{Out: out}
	return c.each(ctx, func(s *stage) error {
		return s.withJob(ctx, func(j *stream.Job) error {
			err := j.Follow(ctx, c.For)
			for _, v := range j.Verdicts {
				p.Say("%s %v", v.At.Format(time.TimeOnly), v)
			}
			if err == nil {
				p.Say("%s: %d verdicts in %v and %d sums", s.name, len(j.Verdicts), c.For, len(j.Completed))
			}
			return cmp.Or(err, p.Err)
		})
	})
}
