package paths

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"syscall"
	"time"

	"github.com/braid-collectives/braid/bench/internal/cluster"
	"github.com/braid-collectives/braid/bench/internal/option"
	"github.com/braid-collectives/braid/bench/internal/stream"
	"github.com/braid-collectives/braid/bench/internal/testnet"
)

// Crowd runs many jobs through one switchd that is short of slots, with a rank of one of them frozen.
type Crowd struct {
	Setup
	Jobs   int           `default:"32" help:"Jobs at once."`
	Hosts  int           `default:"12" help:"That they are spread over."`
	Memory string        `default:"256KiB" help:"switchd's --memory."`
	For    time.Duration `default:"15s" help:"How long they are followed."`
}

// Run plays the scene.
func (c Crowd) Run(ctx context.Context, out io.Writer) error {
	flags := errors.Join(option.Between("--jobs", c.Jobs, 2, 256), option.Between("--hosts", c.Hosts, c.Ranks, 250),
		option.Between("--for", c.For, 100*time.Millisecond, time.Hour))
	return c.run(out, true, flags, func(s *stage) error {
		jobs := make([]tenancy, c.Jobs)
		for i := range jobs {
			jobs[i] = tenancy{name: fmt.Sprint("crowd-", i), rank: stream.Rank{Count: s.count, DeadAfter: c.For + 2*c.Patience}}
			for rank := range c.Ranks {
				jobs[i].hosts = append(jobs[i].hosts, (i*c.Ranks+rank)%c.Hosts)
			}
		}
		return s.on(ctx, testnet.Star(c.Hosts, c.Rate), func() error {
			return s.cluster.WithFabric(ctx, s.Switchd, []string{"--memory", c.Memory}, func(f *cluster.Fabric) error {
				if err := s.together(ctx, f.Access(), jobs, func(jobs []*stream.Job) error { return c.watch(ctx, s, jobs) }); err != nil {
					return err
				}
				n, err := f.Stop(s.net.Leaves[0])
				s.Say("  slots of %s: of %d partials, %d merged, %d found the pool full, and %d were sent on to make room",
					c.Memory, n.Partials, n.Merged, n.Declined, n.Evicted)
				return err
			})
		})
	})
}

func (c Crowd) watch(ctx context.Context, s *stage, jobs []*stream.Job) error {
	stalled := jobs[0]
	if _, err := stalled.Sums(ctx, 1); err != nil {
		return err
	}
	if err := stalled.Ranks[0].Signal(syscall.SIGSTOP); err != nil {
		return err
	}
	sums, err := followAll(ctx, jobs[1:], c.Warmup, c.For)
	if err = errors.Join(err, stalled.Ranks[0].Signal(syscall.SIGCONT)); err != nil {
		return err
	}
	var goodputs []float64
	var sum, squares float64
	for _, of := range sums {
		g := sustained(c.Size, of)
		goodputs = append(goodputs, g)
		sum, squares = sum+g, squares+g*g
	}
	s.Say("  %d jobs beside a stalled one: %.1f to %.1f Mbit/s each; Jain's fairness %.3f",
		len(sums), slices.Min(goodputs), slices.Max(goodputs), sum*sum/squares/float64(len(sums)))
	_, err = stalled.Sums(ctx, 2)
	return err
}
