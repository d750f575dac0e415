// Package paths measures how real ranks and switches use a network of many paths when some of them are
// slow, busy or dead. A scene measures its own baselines, prints its figures as they come, and fails on
// any error or wrong element, never on a figure.
package paths

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/braid-collectives/braid/bench/internal/cluster"
	"github.com/braid-collectives/braid/bench/internal/compare"
	"github.com/braid-collectives/braid/bench/internal/option"
	"github.com/braid-collectives/braid/bench/internal/printer"
	"github.com/braid-collectives/braid/bench/internal/stats"
	"github.com/braid-collectives/braid/bench/internal/stream"
	"github.com/braid-collectives/braid/bench/internal/testnet"
	"github.com/braid-collectives/braid/bench/internal/workload"
)

// Setup is the flags that all scenes have. Each scene's tag sets the number of ranks.
type Setup struct {
	Ranks    int           `default:"${ranks}" help:"Ranks in the job, one to a host."`
	Size     option.Size   `default:"${size=16M}" help:"Of the float32 tensor."`
	Rate     string        `default:"${rate=200mbit}" help:"Of every link that the scene does not slow down."`
	Iters    int           `short:"n" default:"3" help:"Timed sums for each figure."`
	Warmup   int           `short:"w" default:"1" help:"Sums before those."`
	Patience time.Duration `default:"5m" help:"Fail if one figure or one recovery takes longer."`
	Switchd  string        `placeholder:"PATH" help:"The switchd program (default: the one beside this one)."`
}

// A stage is what a scene plays on, and where it reports.
type stage struct {
	Setup
	printer.Printer
	count   int
	cluster *cluster.Cluster // only inside on
	net     *testnet.Network // likewise
}

// run checks the setup and the scene's own flags, and plays the scene.
func (s Setup) run(out io.Writer, needsSwitchd bool, flags error, play func(*stage) error) (err error) {
	st := &stage{Setup: s, Printer: printer.Printer{Out: out}}
	st.count, err = s.Size.Floats("--size")
	err = cmp.Or(err, option.Between("--ranks", s.Ranks, 2, 250), checkRate("--rate", s.Rate),
		option.Between("-n", s.Iters, 1, 100_000), option.Between("-w", s.Warmup, 0, 100_000),
		option.Between("--patience", s.Patience, time.Second, 24*time.Hour), flags)
	if err == nil {
		err = workload.CheckFits(int64(s.Size), int64(s.Ranks))
	}
	if err == nil && needsSwitchd {
		st.Switchd, err = cluster.FindSwitchd(s.Switchd)
	}
	if err == nil {
		err = play(st)
	}
	if err != nil {
		return err
	}
	st.Say("no error and no wrong element")
	return st.Err
}

func checkRate(flag, rate string) error {
	if _, err := testnet.Megabits(rate); err != nil {
		return fmt.Errorf("%s: %w", flag, err)
	}
	return nil
}

// on builds a network, with ranks on its first hosts, and removes it after play.
func (s *stage) on(ctx context.Context, config testnet.Config, play func() error) (err error) {
	if s.cluster, err = cluster.OnNetwork(ctx, config); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.cluster.Close()) }()
	s.cluster.Ranks, s.net = s.Ranks, s.cluster.Network
	s.Say("%d ranks, checked float32 sums of %v, on a %v", s.Ranks, s.Size, config)
	return play()
}

// The two ways in which a job can run, as flags name them.
const (
	direct   = "direct"
	switched = "switchd"
)

// withAccess calls use with no switchd running, or with one in every switch of the network.
func (s *stage) withAccess(ctx context.Context, mode string, use func(cluster.Access) error) error {
	if mode == direct {
		return use(cluster.Access{})
	}
	return s.cluster.WithFabric(ctx, s.Switchd, nil, func(f *cluster.Fabric) error { return use(f.Access()) })
}

// time runs one job of iters timed sums between barriers, and prints its row.
func (s *stage) time(ctx context.Context, label string, iters int, job func(context.Context, compare.Method) (compare.Timing, error)) (float64, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, s.Patience, fmt.Errorf("it took longer than --patience, %v", s.Patience))
	defer cancel()
	t, err := job(ctx, compare.Method{Count: s.count, Warmup: s.Warmup, Iters: iters})
	if err != nil {
		return 0, fmt.Errorf("%s: %w", label, err)
	}
	return s.row(label, t), nil
}

func (s *stage) timeBraid(ctx context.Context, label string, iters int, access cluster.Access) (float64, error) {
	return s.time(ctx, label, iters, func(ctx context.Context, m compare.Method) (compare.Timing, error) {
		return m.Braid(ctx, s.cluster, access)
	})
}

func (s *stage) timeGloo(ctx context.Context, label string, iters int, gloo compare.Gloo) (float64, error) {
	return s.time(ctx, label, iters, func(ctx context.Context, m compare.Method) (compare.Timing, error) {
		return m.Gloo(ctx, s.cluster, gloo)
	})
}

// follow runs sums back to back, and calls watch once they are warm.
func (s *stage) follow(ctx context.Context, access cluster.Access, watch func(*stream.Job) error) error {
	return stream.Run(ctx, s.cluster, access, s.Patience, stream.Rank{Count: s.count}, func(j *stream.Job) error {
		if _, err := j.Sums(ctx, s.Warmup); err != nil {
			return err
		}
		return watch(j)
	})
}

// row prints a figure, and returns its median goodput.
func (s *stage) row(label string, t compare.Timing) float64 {
	goodput := func(d time.Duration) float64 { return stats.Goodput(int64(s.Size), d) }
	median, merge := goodput(stats.Median(t.Times)), ""
	if t.Merge > 1 {
		merge = fmt.Sprintf(", merge %.2f", t.Merge)
	}
	s.Say("  %-44s %6.1f Mbit/s  (median of %d, %.1f to %.1f%s)",
		label, median, len(t.Times), goodput(slices.Max(t.Times)), goodput(slices.Min(t.Times)), merge)
	return median
}

// ratio prints nothing unless both figures were measured.
func (s *stage) ratio(label string, of, against float64) {
	if of > 0 && against > 0 {
		s.Say("  %-44s %6.2fx", label, of/against)
	}
}
