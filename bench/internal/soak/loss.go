package soak

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/braid-collectives/braid/bench/internal/child"
	"github.com/braid-collectives/braid/bench/internal/cluster"
	"github.com/braid-collectives/braid/bench/internal/option"
	"github.com/braid-collectives/braid/bench/internal/stats"
	"github.com/braid-collectives/braid/bench/internal/stream"
)

// Loss watches the memory of a job that loses packets for a long time.
type Loss struct {
	Setup
	Loss     float64       `default:"2" help:"Percentage of UDP packets lost at switchd and at every rank."`
	Duration time.Duration `default:"10m" help:"How long to run."`
}

// Run plays the scenario.
func (l Loss) Run(ctx context.Context, out io.Writer) error {
	flags := cmp.Or(option.Between("--loss", l.Loss, 0, 50), option.Between("--duration", l.Duration, 100*time.Millisecond, 1000*time.Hour))
	return l.run(ctx, out, l.Loss, flags, func(ctx context.Context, s *stage) error {
		return s.withSwitchedJob(ctx, stream.Rank{}, func(j *stream.Job, switchd *cluster.Switch) error { return l.watch(ctx, s, j, switchd) })
	})
}

// The run is cut into tenths, in each of which every process is measured as often as this.
const samplesPerTenth = 20

func (l Loss) watch(ctx context.Context, s *stage, j *stream.Job, switchd *cluster.Switch) error {
	processes := append(slices.Clone(j.Ranks), switchd.Process)
	resident := make([][]int64, len(processes))
	if _, err := j.Sums(ctx, 1); err != nil {
		return err
	}
	start := stream.Now()
	for i := 1; i <= 10*samplesPerTenth; i++ {
		if err := j.Follow(ctx, start+l.Duration/(10*samplesPerTenth)*time.Duration(i)-stream.Now()); err != nil {
			return err
		}
		usages, err := measureAll(processes)
		if err != nil {
			return err
		}
		for p, usage := range usages {
			resident[p] = append(resident[p], usage.Resident)
		}
		if stream.Now()-j.Completed[len(j.Completed)-1].End > l.Patience {
			return errors.New("a sum is taking longer than --patience")
		}
		if i%samplesPerTenth == 0 {
			s.Say("%6.0f s: %d sums; rank 0 holds %s, switchd %s", (stream.Now() - start).Seconds(), len(j.Completed),
				mebibytes(usages[0].Resident), mebibytes(usages[len(j.Ranks)].Resident))
		}
	}
	return l.report(s, j, processes, resident)
}

func (l Loss) report(s *stage, j *stream.Job, processes []*child.Process, resident [][]int64) error {
	took := stream.Times(j.Completed)
	s.Say("%d sums: median %s; worst %s", len(took), s.speed(stats.Median(took)), milliseconds(slices.Max(took)))
	if l.Loss > 0 {
		var dropped uint64
		for _, node := range s.cluster.Network.Nodes() {
			n, err := node.Lost()
			if err != nil {
				return err
			}
			dropped += n
		}
		s.Say("a loss of %v%% dropped %d packets or batches", l.Loss, dropped)
	}
	s.Say("%-16s %12s %12s %12s", "resident memory", "early", "late", "growth")
	for p, samples := range resident {
		early, late := earlyAndLate(samples)
		s.Say("%-16s %12s %12s %12s", processes[p].Name, mebibytes(early), mebibytes(late), mebibytes(late-early))
	}
	return nil
}

// earlyAndLate gives the medians of the second and third tenth, when windows and pools have filled, and
// of the last two.
func earlyAndLate(samples []int64) (early, late int64) {
	tenth := len(samples) / 10
	return stats.Median(samples[tenth : 3*tenth]), stats.Median(samples[8*tenth:])
}

func measureAll(processes []*child.Process) (usages []child.Usage, err error) {
	usages = make([]child.Usage, len(processes))
	for i, p := range processes {
		if usages[i], err = p.Usage(); err != nil {
			return nil, err
		}
	}
	return usages, nil
}
