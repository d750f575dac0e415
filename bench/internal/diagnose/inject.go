package diagnose

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/braid-collectives/braid/bench/internal/option"
	"github.com/braid-collectives/braid/bench/internal/printer"
	"github.com/braid-collectives/braid/bench/internal/stats"
	"github.com/braid-collectives/braid/bench/internal/stream"
	"github.com/braid-collectives/braid/bench/internal/testnet"
	"github.com/braid-collectives/braid/faulttol"
)

const (
	limit   = 10 * time.Second // for a verdict
	slowing = 10               // a slow link has one part in so many of its rate
)

// Inject puts each of the four main faults at random places, each under a new job.
type Inject struct {
	Setup
	Faults []faulttol.Kind `default:"hung-outside,hung-in-communication,slow-outside,slow-in-communication" enum:"hung-outside,hung-in-communication,slow-outside,slow-in-communication" help:"Which to inject."`
	Places int             `default:"5" help:"For each fault on each network."`
	Seed   uint64          `placeholder:"N" help:"Of the places and moments (default: a new one)."`
}

// A fault is one injection, and the culprit that its verdict must name.
type fault struct {
	culprit string
	begin   func(*stream.Job) error
	end     func() error
}

// Run prints a line for each trial. It fails on errors, never on a miss.
func (c Inject) Run(ctx context.Context, out io.Writer) error {
	rate, err := testnet.Megabits(c.Rate)
	if err = cmp.Or(err, option.Between("--places", c.Places, 1, 1000)); err != nil {
		return err
	}
	seed := cmp.Or(c.Seed, rand.Uint64())
	random, trials := rand.New(rand.NewPCG(seed, 0)), 0
	var hits []time.Duration
	p := printer.Printer{Out: out}
	p.Say("seed %d; %d ranks, sums of %v, links of %s", seed, ranks, c.Size, c.Rate)
	err = c.each(ctx, func(s *stage) error {
		for _, kind := range slices.Repeat(c.Faults, c.Places) {
			f := s.place(kind, random, fmt.Sprintf("%.0fkbit", 1000*rate/slowing))
			first, took, err := s.try(ctx, f, time.Second+time.Duration(random.Int64N(int64(time.Second))))
			if err != nil {
				return err
			}
			outcome := fmt.Sprintf("MISSED: no verdict in %v", limit)
			trials++
			if first != nil && first.Kind == kind && first.Culprit == f.culprit && took > 0 && took <= limit {
				hits = append(hits, took)
				outcome = fmt.Sprintf("right in %.1f s: %s", took.Seconds(), first.Evidence)
			} else if first != nil {
				outcome = fmt.Sprintf("MISSED: after %.1f s, %v", took.Seconds(), first)
			}
			p.Say("%s, %s, %s: %s", s.name, kind, f.culprit, outcome)
		}
		return p.Err
	})
	if err != nil {
		return err
	}
	summary := fmt.Sprintf("%d of %d right", len(hits), trials)
	if len(hits) > 0 {
		summary += fmt.Sprintf(", after a median of %.1f s and at worst %.1f s", stats.Median(hits).Seconds(), slices.Max(hits).Seconds())
	}
	p.Say("%s", summary)
	return p.Err
}

// place picks where a fault goes. A cut is of a host's link, to which there is no other path. Any link may
// be slow, if there are switches to tell the uplinks apart.
func (s *stage) place(kind faulttol.Kind, random *rand.Rand, slow string) fault {
	n, rank := s.Network, random.IntN(ranks)
	a, b := n.Hosts[rank], n.LeavesOf(rank)[0]
	f := fault{culprit: fmt.Sprintf("rank %d (%s)", rank, a.Name), end: func() error { return nil }}
	switch kind {
	case faulttol.HungOutside:
		f.begin = func(j *stream.Job) error { return j.Ranks[rank].Signal(stream.HangSignal) }
	case faulttol.SlowOutside:
		f.begin = func(j *stream.Job) error { return j.Ranks[rank].Signal(stream.LateSignal) }
	case faulttol.HungInside:
		f.begin, f.end = func(*stream.Job) error { return n.Cut(a, b) }, func() error { return n.Mend(a, b) }
	default:
		switch {
		case s.NoSwitch:
		case len(n.Spines) > 0 && random.IntN(2) == 0:
			a = n.Spines[random.IntN(len(n.Spines))]
			f.culprit = fmt.Sprintf("the link between switch %s and switch %s", b.Name, a.Name)
		default:
			f.culprit = fmt.Sprintf("the link between %s and switch %s", f.culprit, b.Name)
		}
		f.begin, f.end = func(*stream.Job) error { return n.SetRate(a, b, slow) }, func() error { return n.SetRate(a, b, s.Rate) }
	}
	return f
}

// try returns the first verdict of a hang or of slowness that any rank logs, and how long after the fault that was.
func (s *stage) try(ctx context.Context, f fault, wait time.Duration) (first *stream.Verdict, took time.Duration, err error) {
	grave := func(v stream.Verdict) bool { return v.Kind.Stops() || v.Kind.Slows() }
	err = s.withJob(ctx, func(j *stream.Job) error {
		if err := j.Follow(ctx, wait); err != nil {
			return err
		}
		began := time.Now()
		err := f.begin(j)
		for err == nil && first == nil && time.Since(began) < limit {
			err = j.Follow(ctx, 20*time.Millisecond)
			if i := slices.IndexFunc(j.Verdicts, grave); i >= 0 {
				first, took = &j.Verdicts[i], j.Verdicts[i].At.Sub(began)
			}
		}
		return err
	})
	return first, took, errors.Join(err, f.end())
}
