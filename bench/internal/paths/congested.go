package paths

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"time"

	"github.com/braid-collectives/braid/bench/internal/cluster"
	"github.com/braid-collectives/braid/bench/internal/option"
)

// Congested runs each policy on a clos that has a switchd in every switch, and two bad uplinks in leaf0.
// Each figure is from new switches and a new job, which know nothing of the links.
type Congested struct {
	Setup
	Cases     []string      `default:"slow,moving,iperf" enum:"slow,moving,iperf" help:"How the two links are bad."`
	Policies  []string      `default:"adaptive,static" enum:"adaptive,static" help:"The --policy of every switchd."`
	Slow      string        `default:"20mbit" help:"Rate of the two links, in the cases slow and moving."`
	Every     time.Duration `default:"1s" help:"How often the slowness moves to the other two links."`
	Iperf     string        `default:"--bidir --parallel 4 --congestion cubic" help:"Flags of the iperf3 client that fills each link."`
	SlowIters int           `default:"1" help:"Timed sums of the policy static beside iperf3, where each takes ten times as long."`
}

// Run plays the scene.
func (c Congested) Run(ctx context.Context, out io.Writer) error {
	flags := cmp.Or(c.checkClos(), checkRate("--slow", c.Slow), option.Between("--every", c.Every, 100*time.Millisecond, time.Hour),
		option.Between("--slow-iters", c.SlowIters, 1, 100_000))
	return c.run(out, true, flags, func(s *stage) error {
		return s.on(ctx, c.clos(), func() error { return c.play(ctx, s) })
	})
}

func (c Congested) play(ctx context.Context, s *stage) error {
	links, err := s.meterUplinks()
	if err != nil {
		return err
	}
	s.Say("quiet:")
	quiet, err := c.timePolicy(ctx, s, links, "adaptive", c.Iters)
	if err != nil {
		return err
	}
	cases := map[string]func(context.Context, *stage, func() error) error{"slow": c.slow, "iperf": c.filled, "moving": c.moving}
	for _, name := range c.Cases {
		iters := map[string]int{"adaptive": c.Iters, "static": c.Iters}
		if name == "iperf" {
			iters["static"] = c.SlowIters
		}
		if err := cases[name](ctx, s, func() error { return c.timePolicies(ctx, s, links, iters, quiet) }); err != nil {
			return err
		}
	}
	return nil
}

func (c Congested) timePolicies(ctx context.Context, s *stage, links uplinks, iters map[string]int, quiet float64) (err error) {
	goodput := map[string]float64{}
	for _, policy := range c.Policies {
		if goodput[policy], err = c.timePolicy(ctx, s, links, policy, iters[policy]); err != nil {
			return err
		}
	}
	s.ratio("adaptive / quiet", goodput["adaptive"], quiet)
	s.ratio("adaptive / static", goodput["adaptive"], goodput["static"])
	return nil
}

func (c Congested) timePolicy(ctx context.Context, s *stage, links uplinks, policy string, iters int) (goodput float64, err error) {
	err = s.cluster.WithFabric(ctx, s.Switchd, []string{"--policy", policy}, func(f *cluster.Fabric) error {
		if _, err := links.read(); err != nil {
			return err
		}
		if goodput, err = s.timeBraid(ctx, policy, iters, f.Access()); err != nil {
			return err
		}
		carried, err := links.read()
		s.Say("    %v", carried)
		return err
	})
	return goodput, err
}

func (c Congested) slow(_ context.Context, s *stage, measure func() error) error {
	s.Say("with leaf0's links to spine0 and spine1 at %s:", c.Slow)
	if err := s.setUplinks(c.Slow, 0, 1); err != nil {
		return err
	}
	return errors.Join(measure(), s.setUplinks(c.Rate, 0, 1))
}

func (c Congested) filled(ctx context.Context, s *stage, measure func() error) error {
	s.Say("with leaf0's links to spine0 and spine1 filled by iperf3 %s:", c.Iperf)
	if _, err := exec.LookPath("iperf3"); err != nil {
		s.Say("  iperf3 MISSING: it is not on PATH")
		return nil
	}
	return s.withIperf(ctx, c.Iperf, []int{0, 1}, measure)
}

func (c Congested) moving(ctx context.Context, s *stage, measure func() error) error {
	s.Say("with two of leaf0's links at %s, and the other two in their place every %v:", c.Slow, c.Every)
	if err := s.setUplinks(c.Slow, 0, 1); err != nil {
		return err
	}
	move := func(n int) error { // in an order that leaves two links slow on average, since it takes a moment
		return errors.Join(s.setUplinks(c.Slow, 2*n), s.setUplinks(c.Rate, 2*n+2, 2*n+3), s.setUplinks(c.Slow, 2*n+1))
	}
	moves, err := every(ctx, c.Every, move, measure)
	if err != nil {
		return err
	}
	s.Say("  it moved %d times", moves)
	return s.setUplinks(c.Rate, 0, 1, 2, 3)
}

// every calls tick with 1, 2, ... at an interval while use runs, and returns how often it did.
func every(ctx context.Context, interval time.Duration, tick func(int) error, use func() error) (ticks int, err error) {
	ctx, stop := context.WithCancel(ctx)
	ended := make(chan error)
	go func() {
		var err error
		for clock := time.Tick(interval); err == nil && ctx.Err() == nil; {
			select {
			case <-clock:
				ticks++
				err = tick(ticks)
			case <-ctx.Done():
			}
		}
		ended <- err
	}()
	err = use()
	stop()
	if tickErr := <-ended; tickErr != nil {
		err = errors.Join(err, fmt.Errorf("change %d of the network: %w", ticks, tickErr))
	}
	return ticks, err
}
