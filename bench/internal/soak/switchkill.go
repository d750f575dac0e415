package soak

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/braid-collectives/braid/bench/internal/cluster"
	"github.com/braid-collectives/braid/bench/internal/option"
	"github.com/braid-collectives/braid/bench/internal/stream"
)

// SwitchKill kills and restarts switchd again and again under one job.
type SwitchKill struct {
	Setup
	Kills     int           `default:"100" help:"How often to kill switchd."`
	Pause     time.Duration `default:"1s" help:"Longest wait before a kill, and before the restart."`
	Recovered float64       `default:"90" help:"Percentage of the earlier goodput that counts as a recovery."`
	Seed      uint64        `placeholder:"N" help:"Of the random waits (default: a new one)."`
}

// Run plays the scenario.
func (k SwitchKill) Run(ctx context.Context, out io.Writer) error {
	flags := cmp.Or(option.Between("--kills", k.Kills, 1, 1_000_000), option.Between("--pause", k.Pause, time.Millisecond, time.Hour),
		option.Between("--recovered", k.Recovered, 0.1, 100))
	return k.run(ctx, out, 0, flags, k.play)
}

// A killer is the state of a SwitchKill.
type killer struct {
	SwitchKill
	stage            *stage
	random           *rand.Rand
	switchd          *cluster.Switch
	direct, switched time.Duration // of one sum, undisturbed
}

func (k SwitchKill) play(ctx context.Context, s *stage) error {
	r := &killer{SwitchKill: k, stage: s, random: s.random(k.Seed)}
	err := s.withJob(ctx, "", stream.Rank{}, func(j *stream.Job) (err error) {
		r.direct, err = baseline(ctx, j)
		return err
	})
	if err != nil {
		return fmt.Errorf("without a switch: %w", err)
	}
	s.Say("direct:          %s", s.speed(r.direct))
	if r.switchd, err = s.startSwitch(ctx); err != nil {
		return err
	}
	if err := s.withJob(ctx, r.switchd.Addr, stream.Rank{}, func(j *stream.Job) error { return r.watch(ctx, j) }); err != nil {
		return err
	}
	return r.switchd.Stop()
}

func (k *killer) watch(ctx context.Context, j *stream.Job) (err error) {
	if k.switched, err = baseline(ctx, j); err != nil {
		return err
	}
	k.stage.Say("through switchd: %s", k.stage.speed(k.switched))
	var slowest, recoveries []time.Duration
	for i := range k.Kills {
		first := len(j.Completed)
		recovery, err := k.killOnce(ctx, j)
		if err != nil {
			return fmt.Errorf("kill %d: %w", i+1, err)
		}
		slowest, recoveries = append(slowest, slices.Max(stream.Times(j.Completed[first:]))), append(recoveries, recovery)
		k.stage.Say("kill %3d: slowest sum %s, back at %v%% %s after the restart",
			i+1, milliseconds(slowest[i]), k.Recovered, milliseconds(recovery))
	}
	k.stage.Say("%d kills in %d sums", k.Kills, len(j.Completed))
	k.stage.Say("slowest sum of each kill: %s", medianAndWorst(slowest))
	k.stage.Say("worst sum minus the direct time: %s", milliseconds(slices.Max(slowest)-k.direct))
	k.stage.Say("from restart to %v%% of the earlier goodput: %s", k.Recovered, medianAndWorst(recoveries))
	return nil
}

// killOnce returns the time from the restart to the recovery.
func (k *killer) killOnce(ctx context.Context, j *stream.Job) (time.Duration, error) {
	pause := func() error { return j.Follow(ctx, time.Duration(k.random.Int64N(int64(k.Pause)))) }
	if err := cmp.Or(pause(), k.switchd.Running()); err != nil {
		return 0, err
	}
	k.switchd.Kill()
	if err := pause(); err != nil {
		return 0, err
	}
	restart := stream.Now()
	var err error
	if k.switchd, err = k.stage.startSwitch(ctx); err != nil {
		return 0, err
	}
	limit := time.Duration(float64(k.switched) * 100 / k.Recovered)
	what := fmt.Sprintf("sums through switchd that take at most %s", milliseconds(limit))
	if err := j.Until(ctx, what, func() bool { return recovered(j.Completed, restart, limit) }); err != nil {
		return 0, cmp.Or(k.switchd.Running(), err)
	}
	return j.Completed[len(j.Completed)-1].End - restart, nil
}

// recoveryWindow is enough sums that one lucky one does not pass for a recovery.
const recoveryWindow = 3

// recovered reports whether the latest sums all began after the restart, ended with every rank using
// the switch, and took no more than limit on average.
func recovered(sums []stream.Sum, restart, limit time.Duration) bool {
	if len(sums) < recoveryWindow {
		return false
	}
	var total time.Duration
	for _, o := range sums[len(sums)-recoveryWindow:] {
		if o.Start < restart || o.Switched < o.Reports {
			return false
		}
		total += o.Took
	}
	return total <= recoveryWindow*limit
}
