package sweep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/braid-collectives/braid/bench/internal/workload"
	"github.com/braid-collectives/braid/client/allreduce"
)

// RunRank joins the job that the environment describes and takes part in the sweep. Rank 0 reports.
func RunRank(ctx context.Context, options Options, out io.Writer) (err error) {
	// Mistakes that show without knowing the job should not have to wait for it.
	p, err := options.plan(maxRanks)
	if err == nil {
		err = p.fits(1)
	}
	if err != nil {
		return err
	}
	g, err := allreduce.Join(ctx, allreduce.Config{Reproducible: p.Reproducible, Compress: p.code()})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, g.Close()) }()
	if p, err = options.plan(g.Size()); err != nil {
		return err
	}
	if g.Rank() != 0 {
		out, p.JSON = io.Discard, ""
	}
	s := &sweep{plan: p, group: g}
	report, err := newReport(out, p, g.Size())
	if err == nil {
		err = errors.Join(s.run(ctx, report), report.close())
	}
	if err != nil {
		g.Abort(err)
		return err
	}
	return s.verdict(report)
}

// A sweep is one rank's progress through a plan.
type sweep struct {
	plan
	group  *allreduce.Group
	memory workload.Memory
	round  int
	wrong  int64 // on this rank; the total travels by the library that is on trial
}

func (s *sweep) run(ctx context.Context, report *report) error {
	for _, call := range s.calls {
		w := s.collective.New(s.group, call, &s.memory)
		for _, size := range s.sizes {
			count, part := s.collective.Fit(int(size)/call.Type.Size(), s.group.Size())
			r := row{Size: int64(count * call.Type.Size()), Count: part, Type: typeName(call.Type), Op: opName(call.Op), Root: call.Root}
			var err error
			if r.OutOfPlace, err = s.measure(ctx, w, r.Size, count, false); err != nil {
				return err
			}
			if r.InPlace, err = s.measure(ctx, w, r.Size, count, true); err != nil {
				return err
			}
			report.add(r)
		}
	}
	counters := s.group.Stats()
	totals := []uint64{counters.Contributions, counters.Partials, counters.Sent, counters.Resent + counters.Repaired}
	if err := allreduce.Sum(ctx, s.group, totals); err != nil {
		return err
	}
	return report.finish(traffic{Contributions: totals[0], Partials: totals[1], Sent: totals[2], Resent: totals[3]})
}

// measure gives the figures of the slowest rank's time in each iteration.
func (s *sweep) measure(ctx context.Context, w workload.Workload, size int64, count int, inPlace bool) (figures, error) {
	shape := workload.Shape{Count: count, Batch: s.Batch, InPlace: inPlace}
	times := make([]time.Duration, s.Warmup+s.Iters+s.Check)
	wrong := []int64{0}
	var accuracy workload.Accuracy
	for i := range times {
		s.round++
		sample, err := workload.Time(ctx, s.group.Barrier, w, shape, s.round)
		if err != nil {
			return figures{}, err
		}
		times[i] = sample.Elapsed / time.Duration(s.Batch)
		wrong[0] += sample.Wrong
		accuracy.Add(sample.Accuracy)
	}
	s.wrong += wrong[0]
	times = times[s.Warmup:][:s.Iters]
	if err := allreduce.Max(ctx, s.group, times); err != nil {
		return figures{}, err
	}
	if err := allreduce.Sum(ctx, s.group, wrong); err != nil {
		return figures{}, err
	}
	f := newFigures(size, times, s.collective.BusFactor(s.group.Size()), wrong[0])
	if s.code() == allreduce.CodeNone {
		return f, nil
	}
	squares := []float64{accuracy.Off, accuracy.Norm}
	err := allreduce.Sum(ctx, s.group, squares)
	accuracy.Off, accuracy.Norm = squares[0], squares[1]
	f.Accuracy = &accuracyFigures{accuracy.SquaredError(), accuracy.Share()}
	return f, err
}

func (s *sweep) verdict(report *report) error {
	if wrong := cmp.Or(report.Wrong, s.wrong); wrong != 0 {
		return fmt.Errorf("%d elements were wrong, %d of them on rank %d", wrong, s.wrong, s.group.Rank())
	}
	return nil
}
