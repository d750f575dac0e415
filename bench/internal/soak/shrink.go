package soak

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/braid-collectives/braid/bench/internal/cluster"
	"github.com/braid-collectives/braid/bench/internal/option"
	"github.com/braid-collectives/braid/bench/internal/stream"
)

// Shrink kills one rank in each of several jobs, and times how the survivors go on.
type Shrink struct {
	Setup
	Kills     int           `default:"10" help:"How many jobs lose a rank. The first loses rank 0, the others one at random."`
	DeadAfter time.Duration `default:"1s" help:"BRAID_DEAD_AFTER of the ranks."`
	Seed      uint64        `placeholder:"N" help:"Of the random victims and moments (default: a new one)."`
}

// Run plays the scenario.
func (k Shrink) Run(ctx context.Context, out io.Writer) error {
	flags := cmp.Or(
		option.Between("--ranks", k.Ranks, 3, 254), // the survivors must be a majority
		option.Between("--kills", k.Kills, 1, 1_000_000), option.Between("--dead-after", k.DeadAfter, time.Millisecond, time.Hour))
	return k.run(ctx, out, 0, flags, k.play)
}

// survival has one entry in each list for each survivor.
type survival struct {
	noticed []time.Duration // from the kill to the RankLostError
	shrunk  []time.Duration // from the error to the return of Shrink
	summed  []time.Duration // from the error to the end of the new group's first sum
}

func (k Shrink) play(ctx context.Context, s *stage) error {
	random := s.random(k.Seed)
	var all survival
	for i, victim := 0, 0; i < k.Kills; i, victim = i+1, random.IntN(k.Ranks) {
		var one survival
		err := s.withSwitchedJob(ctx, stream.Rank{Shrink: true, DeadAfter: k.DeadAfter}, func(j *stream.Job, _ *cluster.Switch) (err error) {
			one, err = killRank(ctx, j, victim, random)
			return err
		})
		if err != nil {
			return fmt.Errorf("kill %d, of rank %d: %w", i+1, victim, err)
		}
		s.Say("kill %3d, of rank %d: errors after %s to %s; at most %s more to shrink, %s to the first sum",
			i+1, victim, milliseconds(slices.Min(one.noticed)), milliseconds(slices.Max(one.noticed)),
			milliseconds(slices.Max(one.shrunk)), milliseconds(slices.Max(one.summed)))
		all = survival{append(all.noticed, one.noticed...), append(all.shrunk, one.shrunk...), append(all.summed, one.summed...)}
	}
	s.Say("over all survivors, with BRAID_DEAD_AFTER=%v:", k.DeadAfter)
	s.Say("from the kill to RankLostError: %s", medianAndWorst(all.noticed))
	s.Say("from the error to the end of Shrink: %s", medianAndWorst(all.shrunk))
	s.Say("from the error to the first checked sum on %d ranks: %s", k.Ranks-1, medianAndWorst(all.summed))
	return nil
}

func killRank(ctx context.Context, j *stream.Job, victim int, random *rand.Rand) (survival, error) {
	sums, err := j.Sums(ctx, warmupSums)
	if err != nil {
		return survival{}, err
	}
	// The next sum has just begun; aim at its middle.
	if err := j.Follow(ctx, time.Duration((0.1+0.6*random.Float64())*float64(slices.Min(stream.Times(sums))))); err != nil {
		return survival{}, err
	}
	killed := stream.Now()
	if err := j.Kill(victim); err != nil {
		return survival{}, err
	}
	err = j.Until(ctx, "every survivor's first sum", func() bool {
		firstSums := 0
		for _, e := range j.Faults {
			if e.Kind == stream.Summed && e.Operation == 0 {
				firstSums++
			}
		}
		return firstSums >= len(j.Ranks)-1
	})
	if err != nil {
		return survival{}, err
	}
	return judgeSurvival(j.Faults, len(j.Ranks), victim, killed)
}

// judgeSurvival insists that each survivor blamed the victim alone, after its death, and shrank by one.
func judgeSurvival(events []stream.Event, ranks, victim int, killed time.Duration) (s survival, err error) {
	errorAt := map[int]time.Duration{}
	for _, e := range events {
		switch {
		case e.Kind == stream.Lost && (e.End < killed || e.Ranks != ranks || !slices.Equal(e.Lost, []int{victim})):
			return s, fmt.Errorf("rank %d reported the loss of %v out of %d ranks, %s after the kill",
				e.Rank, e.Lost, e.Ranks, milliseconds(e.End-killed))
		case e.Kind == stream.Lost:
			errorAt[e.Rank] = e.End
			s.noticed = append(s.noticed, e.End-killed)
		case e.Ranks != ranks-1:
			return s, fmt.Errorf("rank %d went on in a group of %d instead of %d", e.Rank, e.Ranks, ranks-1)
		case e.Kind == stream.Shrunk:
			s.shrunk = append(s.shrunk, e.End-errorAt[e.Rank])
		case e.Operation == 0:
			s.summed = append(s.summed, e.End-errorAt[e.Rank])
		}
	}
	return s, nil
}
