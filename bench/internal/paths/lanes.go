package paths

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/braid-collectives/braid/bench/internal/cluster"
	"github.com/braid-collectives/braid/bench/internal/option"
	"github.com/braid-collectives/braid/bench/internal/stats"
	"github.com/braid-collectives/braid/bench/internal/stream"
	"github.com/braid-collectives/braid/bench/internal/testnet"
)

// Lanes runs a large and a small job over the one uplink between two leaves, with and without a policy.
type Lanes struct {
	Setup
	Cases []string      `default:"shares,latency" enum:"shares,latency" help:"Which comparisons to make."`
	Rates []string      `default:"configured,measured" enum:"configured,measured" help:"Whether the policy states the links' rate."`
	For   time.Duration `default:"12s" help:"How long the jobs are followed together."`
	Small option.Size   `default:"4K" help:"Of the urgent job's tensor."`
}

// A tenancy is one of several jobs that run at once.
type tenancy struct {
	name  string
	hosts []int
	rank  stream.Rank
	env   []string
}

// together runs jobs for as long as watch does.
func (s *stage) together(ctx context.Context, access cluster.Access, jobs []tenancy, watch func([]*stream.Job) error) error {
	if len(jobs) == 0 {
		return watch(nil)
	}
	t, own := jobs[0], access
	s.cluster.Ranks, s.cluster.Place = len(t.hosts), t.hosts
	own.Env = append([]string{"BRAID_JOB=" + t.name}, t.env...)
	return stream.Run(ctx, s.cluster, own, s.Patience, t.rank, func(j *stream.Job) error {
		return s.together(ctx, access, jobs[1:], func(rest []*stream.Job) error { return watch(append([]*stream.Job{j}, rest...)) })
	})
}

// followAll waits until every job is warm, and returns the sums that each began and ended in the next span.
// A job that has none by then is followed until it has one.
func followAll(ctx context.Context, jobs []*stream.Job, warmup int, span time.Duration) ([][]stream.Sum, error) {
	var warm, done sync.WaitGroup
	warm.Add(len(jobs))
	began := sync.OnceValue(func() time.Duration { warm.Wait(); return stream.Now() })
	sums, errs, starts := make([][]stream.Sum, len(jobs)), make([]error, len(jobs)), make(chan struct{})
	done.Go(func() { began(); close(starts) })
	for i, j := range jobs {
		done.Go(func() {
			_, errs[i] = j.Sums(ctx, max(1, warmup))
			warm.Done()
			for errs[i] == nil && !closed(starts) {
				errs[i] = j.Follow(ctx, 20*time.Millisecond)
			}
			if errs[i] = errors.Join(errs[i], j.Follow(ctx, span)); errs[i] == nil {
				errs[i] = j.Until(ctx, "a sum beside the other jobs", func() bool { return j.Completed[len(j.Completed)-1].Start >= began() })
			}
			sums[i] = slices.DeleteFunc(slices.Clone(j.Completed), func(s stream.Sum) bool { return s.Start < began() })
		})
	}
	done.Wait()
	return sums, errors.Join(errs...)
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// sustained is the goodput over a run of sums, the pauses between them included.
func sustained(size option.Size, sums []stream.Sum) float64 {
	return stats.Goodput(int64(size)*int64(len(sums)), sums[len(sums)-1].End-sums[0].Start)
}

// Run plays the scene.
func (l Lanes) Run(ctx context.Context, out io.Writer) error {
	small, err := l.Small.Floats("--small")
	err = errors.Join(err, option.Between("--ranks", l.Ranks, 4, 200), option.Between("--for", l.For, 100*time.Millisecond, time.Hour))
	return l.run(out, true, err, func(s *stage) error {
		perLeaf := (l.Ranks+1)/2 + 1
		r := lanesRun{Lanes: l, stage: s, large: tenancy{name: "large", rank: stream.Rank{Count: s.count}}}
		for rank := range l.Ranks {
			r.large.hosts = append(r.large.hosts, rank%2*perLeaf+rank/2)
		}
		pair := []int{perLeaf - 1, 2*perLeaf - 1}
		r.small = tenancy{"small", pair, stream.Rank{Count: s.count}, []string{"BRAID_SERVICE_LEVEL=1"}}
		r.urgent = tenancy{name: "urgent", hosts: pair, rank: stream.Rank{Count: small}}
		return s.on(ctx, testnet.Clos(2, perLeaf, 1, l.Rate), func() error { return r.play(ctx) })
	})
}

type lanesRun struct {
	Lanes
	stage                *stage
	large, small, urgent tenancy
	base                 map[string]float64 // figures with no policy
}

func (r *lanesRun) play(ctx context.Context) error {
	r.base = map[string]float64{}
	r.stage.Say("a second job has 2 ranks: as `small` it asks for level 1, and as `urgent` it sums %v", r.Small)
	for _, mode := range append([]string{""}, r.Rates...) {
		var flags []string
		if mode == "" {
			r.stage.Say("no policy:")
		} else {
			r.stage.Say("weights 80 and 20, and a high lane; rate %s:", mode)
			policy := fmt.Sprintf("version 1\nlarge_job %d\nrule job=urgent level=2\nqos_vlarb_low 0:20,1:80\nqos_vlarb_high 2:255\nqos_high_limit 4\n", r.Ranks)
			if mode == "configured" {
				policy += "rate " + r.Rate
			}
			flags = []string{"--qos", filepath.Join(r.stage.cluster.Dir, "policy")}
			if err := os.WriteFile(flags[1], []byte(policy), 0o600); err != nil {
				return err
			}
		}
		err := r.stage.cluster.WithFabric(ctx, r.stage.Switchd, flags, func(f *cluster.Fabric) (err error) {
			if slices.Contains(r.Cases, "shares") {
				err = r.shares(ctx, f.Access())
			}
			if err == nil && slices.Contains(r.Cases, "latency") {
				err = r.latency(ctx, f.Access())
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// against prints a figure's ratio to the first of its name.
func (r *lanesRun) against(name string, figure float64) {
	if r.base[name] == 0 {
		r.base[name] = figure
	} else {
		r.stage.ratio("  against no policy", figure, r.base[name])
	}
}

func (r *lanesRun) shares(ctx context.Context, access cluster.Access) error {
	for _, t := range []tenancy{r.large, r.small} {
		err := r.stage.together(ctx, access, []tenancy{t}, func(jobs []*stream.Job) error {
			sums, err := jobs[0].Sums(ctx, r.Warmup+r.Iters)
			if err == nil {
				r.against(t.name, r.stage.timesRow(t.name+" alone", stream.Times(sums[r.Warmup:])))
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return r.stage.together(ctx, access, []tenancy{r.large, r.small}, func(jobs []*stream.Job) error {
		sums, err := followAll(ctx, jobs, r.Warmup, r.For)
		if err == nil {
			large, small := sustained(r.Size, sums[0]), sustained(r.Size, sums[1])
			r.stage.Say("  together: large %.1f Mbit/s, %.1f%%; small %.1f Mbit/s, %.1f%%", large, 100*large/(large+small), small, 100*small/(large+small))
		}
		return err
	})
}

func (r *lanesRun) latency(ctx context.Context, access cluster.Access) error {
	return r.stage.together(ctx, access, []tenancy{r.large, r.urgent}, func(jobs []*stream.Job) error {
		sums, err := followAll(ctx, jobs, r.Warmup, r.For)
		if err != nil {
			return err
		}
		times := slices.Sorted(slices.Values(stream.Times(sums[1])))
		p99 := stats.Microseconds(times[len(times)*99/100])
		r.stage.Say("  urgent beside large: median %.0f µs, p99 %.0f µs, of %d; large gets %.1f Mbit/s",
			stats.Microseconds(stats.Median(times)), p99, len(times), sustained(r.Size, sums[0]))
		r.against("p99", p99)
		return nil
	})
}
