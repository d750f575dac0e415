// Package diagnose holds the diagnosis to account with real processes: it injects faults and compares what
// the ranks log with the truth, watches healthy jobs for false verdicts, and measures what it all costs.
package diagnose

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/braid-collectives/braid/bench/internal/cluster"
	"github.com/braid-collectives/braid/bench/internal/option"
	"github.com/braid-collectives/braid/bench/internal/stream"
	"github.com/braid-collectives/braid/bench/internal/testnet"
	"github.com/braid-collectives/braid/bench/internal/workload"
)

const (
	ranks    = 8
	patience = 2 * time.Minute // for a job's first sums
)

// Setup is the flags that all the commands have. Each command's tag sets the defaults.
type Setup struct {
	Networks []string    `default:"${networks}" enum:"star,clos" help:"Of eight ranks: star, clos or both."`
	Rate     string      `default:"${rate}" help:"Of the links."`
	Size     option.Size `default:"${size}" help:"Of the float32 tensor."`
	NoSwitch bool        `help:"Run no switchd. Otherwise there is one in every switch."`
	Switchd  string      `placeholder:"PATH" help:"The switchd program (default: the one beside this one)."`
}

// A stage is one network, with its switches running.
type stage struct {
	Setup
	*cluster.Cluster
	name   string
	access cluster.Access
	count  int
}

// each plays on the networks in turn.
func (s Setup) each(ctx context.Context, play func(*stage) error) error {
	count, err := s.Size.Floats("--size")
	if err = cmp.Or(err, workload.CheckFits(int64(s.Size), ranks)); err == nil && !s.NoSwitch {
		s.Switchd, err = cluster.FindSwitchd(s.Switchd)
	}
	for i := 0; err == nil && i < len(s.Networks); i++ {
		err = (&stage{Setup: s, name: s.Networks[i], count: count}).run(ctx, play)
	}
	return err
}

func (s *stage) run(ctx context.Context, play func(*stage) error) (err error) {
	network := testnet.Star(ranks, s.Rate)
	if s.name == "clos" {
		network = testnet.Clos(2, ranks/2, 4, s.Rate)
	}
	if s.Cluster, err = cluster.OnNetwork(ctx, network); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	if s.NoSwitch {
		return play(s)
	}
	return s.WithFabric(ctx, s.Switchd, nil, func(f *cluster.Fabric) error {
		s.access = f.Access()
		return play(s)
	})
}

// withJob runs a job with the default settings, and calls watch once all its ranks are summing. It then kills
// them, since they may hang.
func (s *stage) withJob(ctx context.Context, watch func(*stream.Job) error) error {
	access := s.access
	access.Named, access.Env = true, []string{"BRAID_STATS=qp", "BRAID_HUNG_AFTER="}
	return stream.Run(ctx, s.Cluster, access, patience, stream.Rank{Count: s.count, Verdicts: true}, func(j *stream.Job) error {
		_, err := j.Sums(ctx, 2)
		if err == nil {
			err = watch(j)
		}
		for rank := range j.Ranks {
			err = errors.Join(err, j.Kill(rank))
		}
		return err
	})
}
