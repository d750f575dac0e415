// Package soak runs real ranks and a real switchd through failures, loss and large tensors. A scenario
// prints what it measures, and fails on any error or wrong element, never on a figure.
package soak

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/braid-collectives/braid/bench/internal/cluster"
	"github.com/braid-collectives/braid/bench/internal/option"
	"github.com/braid-collectives/braid/bench/internal/printer"
	"github.com/braid-collectives/braid/bench/internal/stats"
	"github.com/braid-collectives/braid/bench/internal/stream"
	"github.com/braid-collectives/braid/bench/internal/testnet"
	"github.com/braid-collectives/braid/bench/internal/workload"
)

// Setup is the flags that all scenarios have. Each scenario's tag sets the defaults.
type Setup struct {
	Ranks    int           `default:"${ranks}" help:"Ranks in the job."`
	Size     option.Size   `default:"${size}" help:"Of the float32 tensor."`
	Rate     string        `default:"${rate}" help:"Of the links of a star, which needs root; with none and no loss, the job runs on loopback."`
	Patience time.Duration `default:"2m" help:"Fail if one sum or one recovery takes longer."`
	Switchd  string        `placeholder:"PATH" help:"The switchd program (default: the one beside this one)."`
}

// A stage is the cluster that a scenario plays on.
type stage struct {
	Setup
	printer.Printer
	cluster *cluster.Cluster
	count   int
}

// run checks the setup and the scenario's own flags, builds its stage, and removes it after play.
func (s Setup) run(ctx context.Context, out io.Writer, loss float64, flags error, play func(context.Context, *stage) error) (err error) {
	st := &stage{Setup: s, Printer: printer.Printer{Out: out}}
	network := testnet.Star(s.Ranks, s.Rate)
	st.count, err = s.Size.Floats("--size")
	err = cmp.Or(flags, err, option.Between("--ranks", s.Ranks, 2, 254), option.Between("--patience", s.Patience, time.Second, 24*time.Hour),
		network.Validate(), workload.CheckFits(int64(s.Size), int64(s.Ranks)))
	if err != nil {
		return err
	}
	if st.Switchd, err = cluster.FindSwitchd(s.Switchd); err != nil {
		return err
	}
	where := "loopback"
	if s.Rate == testnet.Unshaped && loss == 0 {
		st.cluster, err = cluster.Loopback(s.Ranks)
	} else {
		where = "a " + network.String()
		st.cluster, err = cluster.OnNetwork(ctx, network)
	}
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, st.Err, st.cluster.Close()) }()
	if loss > 0 {
		if err := st.cluster.Network.SetLoss(loss); err != nil {
			return err
		}
	}
	st.Say("%d ranks, checked float32 sums of %v, on %s", s.Ranks, s.Size, where)
	if err := play(ctx, st); err != nil {
		return err
	}
	st.Say("no error and no wrong element")
	return nil
}

func (s *stage) startSwitch(ctx context.Context) (*cluster.Switch, error) {
	return s.cluster.StartSwitch(ctx, s.Switchd)
}

// withJob runs a job for as long as watch does, and then ends it cleanly.
func (s *stage) withJob(ctx context.Context, via string, r stream.Rank, watch func(*stream.Job) error) error {
	r.Count = s.count
	return stream.Run(ctx, s.cluster, cluster.Through(via), s.Patience, r, watch)
}

// withSwitchedJob is withJob through a switchd that must last throughout.
func (s *stage) withSwitchedJob(ctx context.Context, r stream.Rank, watch func(*stream.Job, *cluster.Switch) error) error {
	switchd, err := s.startSwitch(ctx)
	if err != nil {
		return err
	}
	if err := s.withJob(ctx, switchd.Addr, r, func(j *stream.Job) error { return watch(j, switchd) }); err != nil {
		return errors.Join(err, switchd.Running())
	}
	return switchd.Stop()
}

// random says which seed it uses, so that the same choices can be made again.
func (s *stage) random(seed uint64) *rand.Rand {
	seed = cmp.Or(seed, 1+uint64(rand.Uint32()))
	s.Say("random choices from --seed %d", seed)
	return rand.New(rand.NewPCG(seed, 0))
}

func (s *stage) speed(took time.Duration) string {
	return fmt.Sprintf("%s a sum, %.1f Mbit/s", milliseconds(took), stats.Goodput(int64(s.Size), took))
}

const warmupSums, baselineSums = 3, 10

// baseline is the median time of a job's sums, after a warm-up.
func baseline(ctx context.Context, j *stream.Job) (time.Duration, error) {
	sums, err := j.Sums(ctx, warmupSums+baselineSums)
	if err != nil {
		return 0, err
	}
	return stats.Median(stream.Times(sums[warmupSums:])), nil
}

func milliseconds(d time.Duration) string { return fmt.Sprintf("%.1f ms", d.Seconds()*1000) }

func mebibytes(bytes int64) string { return fmt.Sprintf("%.1f MiB", float64(bytes)/(1<<20)) }

func medianAndWorst(values []time.Duration) string {
	return fmt.Sprintf("median %s, worst %s", milliseconds(stats.Median(values)), milliseconds(slices.Max(values)))
}
