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
)

// Failover breaks and repairs parts of a clos under one job, each time in the middle of a sum.
type Failover struct {
	Setup
	Cases   []string      `default:"spine,link,leaf" enum:"spine,link,leaf" help:"Kill a spine's switchd, silently cut an uplink of leaf0, kill a leaf's switchd."`
	Repeats int           `default:"3" help:"How often each fault strikes; each time it takes the next spine or leaf."`
	After   int           `default:"1" help:"Timed sums after the one that is struck, before the repair."`
	Settle  time.Duration `default:"500ms" help:"Least time from a repair to the next fault."`
}

// Run plays the scene.
func (f Failover) Run(ctx context.Context, out io.Writer) error {
	flags := cmp.Or(f.checkClos(), option.Between("--repeats", f.Repeats, 1, 100_000),
		option.Between("--after", f.After, 1, 100_000), option.Between("--settle", f.Settle, 0, time.Hour))
	return f.run(out, true, flags, func(s *stage) error {
		return s.on(ctx, f.clos(), func() error { return f.play(ctx, s) })
	})
}

// A saboteur is the state of a Failover.
type saboteur struct {
	Failover
	stage  *stage
	fabric *cluster.Fabric
	links  uplinks
	job    *stream.Job
	usual  time.Duration // of one sum, before any fault
	quiet  float64       // the same, as goodput
}

func (f Failover) play(ctx context.Context, s *stage) error {
	links, err := s.meterUplinks()
	if err != nil {
		return err
	}
	return s.cluster.WithFabric(ctx, s.Switchd, nil, func(fabric *cluster.Fabric) error {
		return s.follow(ctx, fabric.Access(), func(j *stream.Job) error {
			return (&saboteur{Failover: f, stage: s, fabric: fabric, links: links, job: j}).watch(ctx)
		})
	})
}

func (b *saboteur) watch(ctx context.Context) error {
	times, err := next(ctx, b.job, b.Iters)
	if err != nil {
		return err
	}
	b.usual, b.quiet = stats.Median(times), b.stage.timesRow("quiet, back to back", times)
	for _, name := range b.Cases {
		if err := b.repeat(ctx, name); err != nil {
			return err
		}
	}
	if times, err = next(ctx, b.job, b.Iters); err != nil {
		return err
	}
	b.stage.Say("with everything repaired:")
	b.stage.ratio("goodput / quiet", b.stage.timesRow("goodput", times), b.quiet)
	return nil
}

func (b *saboteur) repeat(ctx context.Context, name string) error {
	var stalls, during []time.Duration
	b.stage.Say("%s:", name)
	for i := range b.Repeats {
		what, o := b.fault(ctx, name, i)
		if err := b.strike(ctx, what, o); err != nil {
			return fmt.Errorf("%s: %w", what, err)
		}
		stalls, during = append(stalls, o.slowest()-b.usual), append(during, o.during...)
	}
	b.stage.Say("  %-44s %6d ms      (median %d ms)", fmt.Sprintf("worst stall of %d", b.Repeats),
		slices.Max(stalls).Milliseconds(), stats.Median(stalls).Milliseconds())
	b.stage.ratio("while it is broken / quiet", b.stage.timesRow("while it is broken", during), b.quiet)
	return nil
}

func (b *saboteur) fault(ctx context.Context, name string, i int) (what string, o *outage) {
	net := b.stage.net
	victim := net.Spines[i%closSpines]
	switch name {
	case "link":
		return "leaf0's link to " + victim.Name + " cut", &outage{
			strike: func() error { return net.Cut(net.Leaves[0], victim) },
			repair: func() error { return net.Mend(net.Leaves[0], victim) },
		}
	case "leaf":
		victim = net.Leaves[i%closLeaves]
	}
	return victim.Name + "'s switchd killed", &outage{
		strike: func() error { b.fabric.Kill(victim); return nil },
		repair: func() error { return b.fabric.Start(ctx, victim) },
	}
}

// strike also shows where the traffic was just before, since losing what is not in use proves nothing.
func (b *saboteur) strike(ctx context.Context, what string, o *outage) error {
	var before spread
	strike := o.strike
	o.strike = func() (err error) {
		if before, err = b.links.read(); err != nil {
			return err
		}
		return strike()
	}
	if _, err := b.links.read(); err != nil {
		return err
	}
	if err := o.play(ctx, b.job, b.usual, b.After); err != nil {
		return err
	}
	b.stage.sayStall("stall, "+what, o, b.usual)
	b.stage.Say("    before it, %v", before)
	return b.awaitReturn(ctx)
}

func (b *saboteur) awaitReturn(ctx context.Context) error {
	first, repaired := len(b.job.Completed), stream.Now()
	err := b.job.Until(ctx, "every rank to use a switch again", func() bool {
		last := b.job.Completed[len(b.job.Completed)-1]
		return last.End > repaired+b.Settle && last.Switched == last.Reports
	})
	if err == nil {
		b.stage.Say("    after the repair, slowest sum %d ms", slices.Max(stream.Times(b.job.Completed[first:])).Milliseconds())
	}
	return err
}
