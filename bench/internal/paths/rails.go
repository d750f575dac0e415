package paths

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/braid-collectives/braid/bench/internal/cluster"
	"github.com/braid-collectives/braid/bench/internal/option"
	"github.com/braid-collectives/braid/bench/internal/stats"
	"github.com/braid-collectives/braid/bench/internal/stream"
	"github.com/braid-collectives/braid/bench/internal/testnet"
)

// Rails sets hosts with two interfaces, each to a leaf of its own, against hosts with one.
type Rails struct {
	Setup
	Via     []string      `default:"direct,switchd" enum:"direct,switchd" help:"Run without switchd, and with one in each leaf."`
	Cases   []string      `default:"equal,unequal,cut" enum:"equal,unequal,cut" help:"What to set against one rail."`
	Slow    string        `default:"50mbit" help:"Rate of the second rail, when they are unequal."`
	CutRail int           `default:"0" help:"The rail to cut, at every host: 0 or 1."`
	Settle  time.Duration `default:"1s" help:"Time from the mending to the sums that are timed after it."`
}

// Run plays the scene.
func (r Rails) Run(ctx context.Context, out io.Writer) error {
	flags := cmp.Or(checkRate("--slow", r.Slow), option.Between("--cut-rail", r.CutRail, 0, 1),
		option.Between("--settle", r.Settle, 0, time.Hour))
	return r.run(out, slices.Contains(r.Via, switched), flags, func(s *stage) error {
		one, config := map[string]float64{}, testnet.Star(r.Ranks, r.Rate)
		err := r.inEachMode(ctx, s, config, func(mode string, access cluster.Access) (err error) {
			one[mode], err = s.timeBraid(ctx, "one rail", r.Iters, access)
			return err
		})
		if err != nil {
			return err
		}
		config.SecondRail = true
		return r.inEachMode(ctx, s, config, func(mode string, access cluster.Access) error {
			return r.playCases(ctx, s, access, one[mode])
		})
	})
}

func (r Rails) inEachMode(ctx context.Context, s *stage, config testnet.Config, play func(string, cluster.Access) error) error {
	return s.on(ctx, config, func() error {
		for _, mode := range r.Via {
			s.Say("%s:", mode)
			if err := s.withAccess(ctx, mode, func(access cluster.Access) error { return play(mode, access) }); err != nil {
				return err
			}
		}
		return nil
	})
}

func (r Rails) playCases(ctx context.Context, s *stage, access cluster.Access, one float64) error {
	cases := map[string]func(context.Context, *stage, cluster.Access, float64) error{"equal": r.equal, "unequal": r.unequal, "cut": r.cut}
	for _, name := range r.Cases {
		if err := cases[name](ctx, s, access, one); err != nil {
			return err
		}
	}
	return nil
}

func (r Rails) equal(ctx context.Context, s *stage, access cluster.Access, one float64) error {
	two, err := s.timeBraid(ctx, "two rails", r.Iters, access)
	s.ratio("two rails / one", two, one)
	return err
}

func (r Rails) unequal(ctx context.Context, s *stage, access cluster.Access, one float64) error {
	setRate := func(rate string) error {
		return s.onRail(1, func(host, leaf *testnet.Node) error { return s.net.SetRate(host, leaf, rate) })
	}
	if err := setRate(r.Slow); err != nil {
		return err
	}
	both, err := s.timeBraid(ctx, fmt.Sprintf("rails of %s and %s", r.Rate, r.Slow), r.Iters, access)
	if err != nil {
		return err
	}
	fast, _ := testnet.Megabits(r.Rate) // both have been checked
	slow, _ := testnet.Megabits(r.Slow)
	scale := (fast + slow) / fast
	s.ratio(fmt.Sprintf("those / their sum, %.2f times one rail", scale), both, scale*one)
	return setRate(r.Rate)
}

func (r Rails) cut(ctx context.Context, s *stage, access cluster.Access, one float64) error {
	o := outage{
		strike: func() error { return s.onRail(r.CutRail, s.net.Cut) },
		repair: func() error { return s.onRail(r.CutRail, s.net.Mend) },
	}
	return s.follow(ctx, access, func(j *stream.Job) error {
		times, err := next(ctx, j, r.Iters)
		if err != nil {
			return err
		}
		before, usual := s.timesRow("two rails, back to back", times), stats.Median(times)
		if err := o.play(ctx, j, usual, r.Iters); err != nil {
			return err
		}
		s.sayStall(fmt.Sprintf("stall when rail %d is cut", r.CutRail), &o, usual)
		s.ratio("while it is cut / one rail", s.timesRow("while it is cut", o.during), one)
		if err := j.Follow(ctx, r.Settle); err != nil {
			return err
		}
		if times, err = steady(ctx, j, r.Iters); err != nil {
			return err
		}
		s.ratio("mended / before the cut", s.timesRow(fmt.Sprintf("%v after it is mended", r.Settle), times), before)
		return nil
	})
}

func (s *stage) onRail(rail int, do func(host, leaf *testnet.Node) error) error {
	for _, host := range s.net.Hosts {
		if err := do(host, s.net.Leaves[rail]); err != nil {
			return err
		}
	}
	return nil
}
