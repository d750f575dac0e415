package paths

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/braid-collectives/braid/bench/internal/cluster"
	"github.com/braid-collectives/braid/bench/internal/option"
	"github.com/braid-collectives/braid/bench/internal/stream"
	"github.com/braid-collectives/braid/bench/internal/testnet"
)

// TCP shares the link from the leaf of a star to rank 0 between Braid and one flow from a spare host.
// The flow starts on another host so that it meets a queue in the network, and not in its own kernel,
// which would hold it back.
type TCP struct {
	Setup
	Via        []string      `default:"direct,switchd" enum:"direct,switchd" help:"Run without switchd, and with one in the leaf."`
	Congestion []string      `default:"default,cubic" help:"The congestion control of each flow in turn; default is the kernel's."`
	Settle     time.Duration `default:"1s" help:"Time from the start of a flow to the sums that are timed beside it."`
	FlowFirst  bool          `help:"Start each flow first, and then a new job, which finds the link full."`
	RoundTrip  time.Duration `placeholder:"TIME" help:"Between any two hosts, which makes the star a wan."`
}

// Run plays the scene.
func (t TCP) Run(ctx context.Context, out io.Writer) error {
	flags := errors.Join(option.Between("--settle", t.Settle, 0, time.Hour), option.Between("--round-trip", t.RoundTrip, 0, time.Second))
	return t.run(out, slices.Contains(t.Via, switched), flags, func(s *stage) error {
		return s.on(ctx, testnet.WAN(t.Ranks+1, t.Rate, t.RoundTrip), func() error { return t.play(ctx, s) })
	})
}

// A bottleneck is the link that is shared.
type bottleneck struct {
	TCP
	stage *stage
	meter *testnet.Meter
}

func (t TCP) play(ctx context.Context, s *stage) error {
	meter, err := s.net.Meter(s.net.Leaves[0], s.net.Hosts[0])
	if err != nil {
		return err
	}
	s.Say("the flow is a socket of this program, from h%d to h0; shares are of the rate of the link into h0", t.Ranks)
	for _, mode := range t.Via {
		s.Say("%s:", mode)
		err := s.withAccess(ctx, mode, func(access cluster.Access) error {
			b := bottleneck{TCP: t, stage: s, meter: meter}
			if t.FlowFirst {
				return b.arrive(ctx, access)
			}
			return s.follow(ctx, access, func(j *stream.Job) error { return b.watch(ctx, j) })
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// watch lets one flow after another meet a job that has the link to itself.
func (b bottleneck) watch(ctx context.Context, j *stream.Job) error {
	if err := b.measure(ctx, j, "alone"); err != nil {
		return err
	}
	return b.withEachFlow(func(label string) error { return b.settle(ctx, j, label) })
}

// arrive lets a new job meet each flow.
func (b bottleneck) arrive(ctx context.Context, access cluster.Access) error {
	return b.withEachFlow(func(label string) error {
		select {
		case <-time.After(b.Settle):
		case <-ctx.Done():
			return ctx.Err()
		}
		return b.stage.follow(ctx, access, func(j *stream.Job) error { return b.settle(ctx, j, label) })
	})
}

func (b bottleneck) withEachFlow(meanwhile func(label string) error) error {
	hosts := b.stage.net.Hosts
	for _, algorithm := range b.Congestion {
		f, err := startFlow(hosts[b.Ranks], hosts[0], algorithm)
		if errors.Is(err, errNoAlgorithm) {
			b.stage.Say("  %s MISSING: %v", algorithm, errNoAlgorithm)
			continue
		}
		if err != nil {
			return err
		}
		label := "beside " + f.algorithm
		if algorithm == kernelDefault {
			label += ", the kernel's default"
		}
		if err := errors.Join(meanwhile(label), f.stop()); err != nil {
			return err
		}
	}
	return nil
}

func (b bottleneck) settle(ctx context.Context, j *stream.Job, label string) error {
	if err := j.Follow(ctx, b.Settle); err != nil {
		return err
	}
	if _, err := endOfCurrent(ctx, j); err != nil {
		return err
	}
	return b.measure(ctx, j, label)
}

// measure meters the link over whole sums; one must have just ended.
func (b bottleneck) measure(ctx context.Context, j *stream.Job, label string) error {
	if _, err := b.meter.Read(); err != nil {
		return err
	}
	times, err := next(ctx, j, b.Iters)
	if err != nil {
		return err
	}
	traffic, err := b.meter.Read()
	if err != nil {
		return err
	}
	rate, _ := testnet.Megabits(b.Rate) // it has been checked
	b.stage.timesRow(label, times)
	b.stage.Say("    share of the link: Braid %.0f%%, TCP %.0f%%", 100*traffic.UDP/rate, 100*traffic.TCP/rate)
	return nil
}
