package paths

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/braid-collectives/braid/bench/internal/cluster"
	"github.com/braid-collectives/braid/bench/internal/compare"
	"github.com/braid-collectives/braid/bench/internal/option"
)

// ECMP runs without switchd on a clos whose routers hash some QPs onto a slow uplink. Every run is a
// new job, with new source ports, and so a new draw.
type ECMP struct {
	Setup
	Slow         string   `default:"20mbit" help:"Rate of the link between leaf0 and spine0."`
	QPs          int      `name:"qps" default:"8" help:"BRAID_QPS of the quiet run and of the contender qps."`
	Contenders   []string `default:"qps,one-qp,gloo" enum:"qps,one-qp,gloo" help:"Who runs with the slow link."`
	Runs         int      `default:"5" help:"Fresh jobs of the contender qps."`
	BaselineRuns int      `default:"1" help:"Fresh jobs of one-qp and of gloo."`
	SlowIters    int      `default:"1" help:"Timed sums in each of those, which may take ten times as long."`
	Peers        string   `env:"BRAID_PEERS" default:".peers" placeholder:"DIR" help:"Where install-peers.sh put Gloo; otherwise .peers."`
}

// Run plays the scene.
func (e ECMP) Run(ctx context.Context, out io.Writer) error {
	flags := cmp.Or(e.checkClos(), checkRate("--slow", e.Slow), option.Between("--qps", e.QPs, 1, 1024),
		option.Between("--runs", e.Runs, 1, 1000), option.Between("--baseline-runs", e.BaselineRuns, 1, 1000),
		option.Between("--slow-iters", e.SlowIters, 1, 100_000))
	return e.run(out, false, flags, func(s *stage) error {
		return s.on(ctx, e.clos(), func() error { return e.play(ctx, s) })
	})
}

func (e ECMP) play(ctx context.Context, s *stage) error {
	many := fmt.Sprintf("%d QPs", e.QPs)
	s.Say("quiet, no switchd:")
	quiet, err := s.timeBraid(ctx, many, e.Iters, cluster.Access{QPs: e.QPs})
	if err != nil {
		return err
	}
	if err := s.setUplinks(e.Slow, 0); err != nil {
		return err
	}
	s.Say("with leaf0's link to spine0 at %s:", e.Slow)
	braid := func(qps, iters int) func(string) (float64, error) {
		return func(label string) (float64, error) { return s.timeBraid(ctx, label, iters, cluster.Access{QPs: qps}) }
	}
	for _, who := range e.Contenders {
		switch who {
		case "qps":
			err = freshRuns(s, many, e.Runs, quiet, braid(e.QPs, e.Iters))
		case "one-qp":
			err = freshRuns(s, "one QP", e.BaselineRuns, quiet, braid(1, e.SlowIters))
		case "gloo":
			err = e.playGloo(ctx, s, quiet)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (e ECMP) playGloo(ctx context.Context, s *stage, quiet float64) error {
	gloo, missing := compare.FindGloo(ctx, s.cluster, e.Peers)
	if missing != nil {
		s.Say("  Gloo MISSING: %v", missing)
		return context.Cause(ctx)
	}
	return freshRuns(s, "Gloo", e.BaselineRuns, quiet, func(label string) (float64, error) { return s.timeGloo(ctx, label, e.SlowIters, gloo) })
}

// freshRuns sets the worst of several jobs against the quiet goodput.
func freshRuns(s *stage, name string, runs int, quiet float64, job func(label string) (float64, error)) (err error) {
	goodputs := make([]float64, runs)
	for i := range goodputs {
		if goodputs[i], err = job(fmt.Sprintf("%s, run %d", name, i+1)); err != nil {
			return err
		}
	}
	s.ratio(fmt.Sprintf("%s, worst of %d / Braid quiet", name, runs), slices.Min(goodputs), quiet)
	return nil
}
