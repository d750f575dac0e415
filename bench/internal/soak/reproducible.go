package soak

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os/exec"
	"sync"
	"time"

	"github.com/braid-collectives/braid/bench/internal/child"
	"github.com/braid-collectives/braid/bench/internal/cluster"
	"github.com/braid-collectives/braid/bench/internal/option"
	"github.com/braid-collectives/braid/bench/internal/workload"
	"github.com/braid-collectives/braid/client/allreduce"
)

// Reproducible runs one inexact sum again and again, under loss and kills of switchd, and compares the bits.
type Reproducible struct {
	Setup
	Runs      int     `default:"50" help:"Jobs with reproducible sums, each with a kill of switchd."`
	PlainRuns int     `default:"3" help:"Jobs with plain sums, to show that their bits do differ."`
	Loss      float64 `default:"1" placeholder:"PERCENT" help:"UDP loss at the switch and at every rank."`
	Seed      uint64  `placeholder:"N" help:"Of the moments of the kills (default: a new one)."`
}

// sumsInARun are one through switchd, one that it dies in, and one without it.
const sumsInARun = 3

// Run plays the scenario.
func (r Reproducible) Run(ctx context.Context, out io.Writer) error {
	flags := cmp.Or(option.Between("--runs", r.Runs, 1, 100_000), option.Between("--plain-runs", r.PlainRuns, 0, 100_000),
		option.Between("--loss", r.Loss, 0, 50))
	return r.run(ctx, out, r.Loss, flags, r.play)
}

func (r Reproducible) play(ctx context.Context, s *stage) error {
	random := s.random(r.Seed)
	for _, mode := range []struct {
		name         string
		runs         int
		reproducible bool
	}{{"plain", r.PlainRuns, false}, {"reproducible", r.Runs, true}} {
		seen := &digests{distinct: map[string]bool{}}
		for run := range mode.runs {
			if err := seen.add(ctx, s, mode.reproducible, random.Float64()); err != nil {
				return fmt.Errorf("%s run %d: %w", mode.name, run+1, err)
			}
		}
		s.Say("%-12s %d runs, %d results, %d distinct; switchd merged %d blocks, ranks lost it %d times and resent %d packets",
			mode.name, mode.runs, seen.results, len(seen.distinct), seen.merged, seen.switchFailures, seen.resent)
		if mode.reproducible && (len(seen.distinct) != 1 || seen.results != mode.runs*s.Ranks*sumsInARun) {
			return fmt.Errorf("the reproducible sums gave %d different results in %d", len(seen.distinct), seen.results)
		}
	}
	return nil
}

// digests collects what DigestRanks print.
type digests struct {
	mu                             sync.Mutex
	distinct                       map[string]bool
	results                        int
	merged, switchFailures, resent uint64
}

// add runs one job. It kills switchd after the first sum, when the given share of as long again has passed.
func (d *digests) add(ctx context.Context, s *stage, reproducible bool, share float64) error {
	ctx, cancel := context.WithTimeoutCause(ctx, s.Patience, fmt.Errorf("it took longer than --patience, %v", s.Patience))
	defer cancel()
	switchd, err := s.startSwitch(ctx)
	if err != nil {
		return err
	}
	defer switchd.Kill()
	var first sync.Once
	args := []string{"digest-rank", fmt.Sprint("--count=", s.count), fmt.Sprint("--reproducible=", reproducible)}
	ranks, err := s.cluster.StartJob(cluster.Through(switchd.Addr), args, func(_ int, cmd *exec.Cmd) {
		cmd.Stdout = child.Lines(func(line string) {
			if took := d.note(line); took > 0 {
				first.Do(func() { time.AfterFunc(time.Duration(share*float64(took)), switchd.Kill) })
			}
		})
	})
	defer cluster.KillAll(ranks)
	if err != nil {
		return err
	}
	return child.WaitAll(ctx, ranks)
}

// note returns the time of the sum, if the line reports one.
func (d *digests) note(line string) (took time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	var digest string
	var merged, failures, resent uint64
	if _, err := fmt.Sscanf(line, "sum %s %d", &digest, &took); err == nil {
		d.distinct[digest] = true
		d.results++
	} else if _, err := fmt.Sscanf(line, "end %d %d %d", &merged, &failures, &resent); err == nil {
		d.merged, d.switchFailures, d.resent = d.merged+merged, d.switchFailures+failures, d.resent+resent
	}
	return took
}

// DigestRank is a rank of the scenario Reproducible. It prints a hash of each sum, and at the end its counters.
type DigestRank struct {
	Count        int `required:""`
	Reproducible bool
}

// roughValues are a rank's inputs: of both signs and many magnitudes, so that nearly every addition rounds.
func roughValues(rank, count int) []float32 {
	random, values := rand.New(rand.NewPCG(uint64(rank), 0)), make([]float32, count)
	for i := range values {
		bits := random.Uint32()
		values[i] = math.Float32frombits(bits&0x807fffff | (120+bits>>23&15)<<23)
	}
	return values
}

// Run joins the job that the environment describes.
func (r DigestRank) Run(ctx context.Context, out io.Writer) (err error) {
	g, err := allreduce.Join(ctx, allreduce.Config{Reproducible: r.Reproducible})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, g.Close()) }()
	own, buf := roughValues(g.Rank(), r.Count), workload.Allocate(4*r.Count)
	for range sumsInARun {
		if err := g.Barrier(ctx); err != nil {
			return err
		}
		began := time.Now()
		if err := allreduce.Do(ctx, g, allreduce.OpSum, workload.View[float32](buf), own); err != nil {
			return err
		}
		took := time.Since(began)
		if _, err := fmt.Fprintf(out, "sum %x %d\n", sha256.Sum256(buf), took); err != nil {
			return err
		}
	}
	if g.Rank() == 0 { // all hold the same bits, so one can check for all
		if err := checkRough(workload.View[float32](buf), g.Size()); err != nil {
			return err
		}
	}
	s := g.Stats()
	_, err = fmt.Fprintln(out, "end", s.Contributions-s.Partials, s.SwitchFailures, s.Resent+s.Repaired)
	return err
}

// checkRough holds sums to the error bound of plain summation. In float64 these values add exactly.
func checkRough(sums []float32, ranks int) error {
	exact, magnitude := make([]float64, len(sums)), make([]float64, len(sums))
	for rank := range ranks {
		for i, v := range roughValues(rank, len(sums)) {
			exact[i] += float64(v)
			magnitude[i] += math.Abs(float64(v))
		}
	}
	for i, sum := range sums {
		if !(math.Abs(float64(sum)-exact[i]) <= float64(ranks)*0x1p-24*magnitude[i]) {
			return fmt.Errorf("element %d is %v, and should be %v", i, sum, exact[i])
		}
	}
	return nil
}
