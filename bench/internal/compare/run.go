package compare

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/braid-collectives/braid/bench/internal/cluster"
	"github.com/braid-collectives/braid/bench/internal/results"
)

// Run compares the contenders, and writes the report to out and its progress to log. A contender that
// fails is an error, after the others have been reported; one that is not installed is only reported.
func Run(ctx context.Context, o Options, out, log io.Writer) (err error) {
	if err := o.Prepare(); err != nil {
		return err
	}
	if o.JSON == "" {
		return o.Compare(ctx, out, log, func(results.Comparison) error { return nil })
	}
	file, err := results.Open(o.JSON)
	if err != nil {
		return fmt.Errorf("--json: %w", err)
	}
	return errors.Join(o.Compare(ctx, out, log, file.Write), file.Close())
}

// Prepare checks the flags against each other and the machine, and works out what follows from them.
func (o *Options) Prepare() (err error) {
	if o.Sizes, err = o.listSizes(); err != nil {
		return err
	}
	if err := o.check(); err != nil {
		return err
	}
	if o.plan, err = o.divide(o.Ranks, o.Switchds()); err != nil {
		return err
	}
	if o.usesSwitchd() {
		o.Switchd, err = cluster.FindSwitchd(o.Switchd)
	}
	return err
}

// Compare is Run for options that have been prepared. It calls save if all rounds were played.
func (o Options) Compare(ctx context.Context, out, log io.Writer, save func(results.Comparison) error) (err error) {
	c, err := o.layout().cluster(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Close()) }()
	c.Cores = o.plan
	contenders := o.enlist(ctx, c.Dir)
	if err := o.play(ctx, c, contenders, log); err != nil {
		return err
	}
	errSave := save(o.export(contenders)) // first, since a closed pipe on out ends the program
	_, err = io.WriteString(out, report(o, contenders))
	return errors.Join(err, errSave, verdict(contenders))
}

// play gives each contender one turn in every round, so that a noisy minute falls on all alike.
func (o Options) play(ctx context.Context, c *cluster.Cluster, contenders []*contender, log io.Writer) error {
	for round := range o.Rounds {
		for _, who := range contenders {
			if !who.standing() {
				continue
			}
			start := time.Now()
			who.failure = o.takeTurn(ctx, c, who)
			if err := context.Cause(ctx); err != nil {
				return err
			}
			outcome := "done"
			if who.failure != nil {
				outcome = "failed"
			}
			_, _ = fmt.Fprintf(log, "round %d of %d: %s %s in %.1f s\n", round+1, o.Rounds, who.name, outcome, time.Since(start).Seconds())
		}
	}
	return context.Cause(ctx)
}

func (o Options) takeTurn(ctx context.Context, c *cluster.Cluster, who *contender) (err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, o.Timeout, fmt.Errorf("its turn took longer than --timeout, %v", o.Timeout))
	defer cancel()
	t := turn{ranks: o.Ranks, warmup: o.Warmup, collective: o.Collective, variant: who.variant, switches: who.switches}
	for _, size := range o.Sizes {
		t.shapes, t.iters = append(t.shapes, o.schedule().shapeOf(size)), append(t.iters, o.schedule().itersOf(size))
	}
	if c.Network != nil {
		c.Ranks, c.Place = o.Ranks, o.layout().place(who.interleaved)
	}
	if o.Topology {
		if t.topology, err = writeTopology(c); err != nil {
			return err
		}
	}
	take := func() error { return t.take(ctx, c, who.run, who.series) }
	if o.NIC {
		take = who.traffic.counting(c.Network, readLoads, t.bytes(), take)
	}
	if o.Network == sites {
		take = who.longLink.counting(c.Network, readLongLink, t.bytes(), take)
	}
	return take()
}

func verdict(contenders []*contender) (err error) {
	for _, c := range contenders {
		if c.failure != nil {
			err = errors.Join(err, fmt.Errorf("%s failed: %w", c.name, c.failure))
		}
	}
	if err == nil && !slices.ContainsFunc(contenders, (*contender).standing) {
		return errors.New("none of the contenders is installed")
	}
	return err
}
