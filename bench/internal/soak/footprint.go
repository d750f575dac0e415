package soak

import (
	"cmp"
	"context"
	"io"
	"slices"
	"time"

	"github.com/braid-collectives/braid/bench/internal/cluster"
	"github.com/braid-collectives/braid/bench/internal/option"
	"github.com/braid-collectives/braid/bench/internal/stats"
	"github.com/braid-collectives/braid/bench/internal/stream"
)

// Footprint measures what a large tensor costs beyond itself, and what a job costs while it is idle.
type Footprint struct {
	Setup
	Sums int           `default:"2" help:"Sums before the job goes idle."`
	Idle time.Duration `default:"10s" help:"How long it stays idle."`
}

// Run plays the scenario.
func (f Footprint) Run(ctx context.Context, out io.Writer) error {
	flags := cmp.Or(option.Between("--sums", f.Sums, 1, 1_000_000), option.Between("--idle", f.Idle, 10*time.Millisecond, 1000*time.Hour))
	return f.run(ctx, out, 0, flags, func(ctx context.Context, s *stage) error {
		return s.withSwitchedJob(ctx, stream.Rank{Operations: f.Sums}, func(j *stream.Job, switchd *cluster.Switch) error {
			return f.watch(ctx, s, j, switchd)
		})
	})
}

func (f Footprint) watch(ctx context.Context, s *stage, j *stream.Job, switchd *cluster.Switch) error {
	sums, err := j.Sums(ctx, f.Sums)
	if err != nil {
		return err
	}
	s.Say("%s; %d ranks were using switchd", s.speed(stats.Median(stream.Times(sums))), sums[f.Sums-1].Switched)
	processes := append(slices.Clone(j.Ranks), switchd.Process)
	start := stream.Now()
	before, err := measureAll(processes)
	if err != nil {
		return err
	}
	if err := j.Follow(ctx, f.Idle); err != nil {
		return err
	}
	after, err := measureAll(processes)
	if err != nil {
		return err
	}
	idle := stream.Now() - start
	s.Say("resident memory beyond the tensor, and share of one core over %v of idling:", f.Idle)
	s.Say("%-10s %12s %12s %10s", "", "peak", "after idling", "idle CPU")
	for i, p := range processes {
		tensor := int64(f.Size)
		if p == switchd.Process {
			tensor = 0
		}
		s.Say("%-10s %12s %12s %9.3f%%", p.Name, mebibytes(after[i].PeakResident-tensor), mebibytes(after[i].Resident-tensor),
			100*float64(after[i].CPU-before[i].CPU)/float64(idle))
	}
	return nil
}
