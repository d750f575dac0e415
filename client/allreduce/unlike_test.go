package allreduce_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/client/allreduce"
)

func fuse(ctx context.Context, g *allreduce.Group, lengths ...int) error {
	const bucket = 8 // elements
	f := allreduce.NewFuser[int64](g, allreduce.OpSum, 8*bucket)
	for _, n := range lengths {
		f.Add(ctx, telltale(g.Rank(), n))
	}
	return f.Wait(ctx)
}

func TestFusedTensorsOfUnlikeLengthsAreAMismatch(t *testing.T) {
	for name, lengths := range map[string][2][]int{
		"swapped":                {{3, 1}, {1, 3}},
		"cut in two":             {{4}, {2, 2}},
		"empty":                  {{0, 4}, {4, 0}},
		"across buckets":         {{6, 4}, {6, 2, 2}},
		"round an uncopied one":  {{3, 20}, {20, 3}},
		"a bucket and one whole": {{8}, {4, 4}},
	} {
		t.Run(name, func(t *testing.T) {
			everyPath(t, 2, func(t *testing.T, j *job) {
				for _, err := range j.join().each(func(g *allreduce.Group) error { return fuse(t.Context(), g, lengths[g.Rank()]...) }) {
					mismatch := as[*allreduce.MismatchError](t, err)
					require.EqualValues(t, 1, mismatch.Operation)
					require.NotEqual(t, mismatch.Calls[0].What, mismatch.Calls[1].What)
					require.ErrorContains(t, err, "the same lengths in the same order")
				}
			})
		})
	}
}

func TestFusersMayBeNewOrIdleOnOneRankAlone(t *testing.T) {
	everyPath(t, 2, func(t *testing.T, j *job) {
		j.join().must(t, func(g *allreduce.Group) error {
			f := allreduce.NewFuser[int64](g, allreduce.OpSum, 64)
			f.Add(t.Context(), make([]int64, 20))
			if g.Rank() == 0 {
				if err := f.Wait(t.Context()); err != nil {
					return err
				}
				f = allreduce.NewFuser[int64](g, allreduce.OpSum, 64)
			}
			f.Add(t.Context(), make([]int64, 3))
			return f.Wait(t.Context())
		})
	})
}

func TestBroadcastBytesIsUnlikeTheCallsThatItIsMadeOf(t *testing.T) {
	everyPath(t, 2, func(t *testing.T, j *job) {
		for _, err := range j.join().each(func(g *allreduce.Group) error {
			if g.Rank() == 0 {
				_, err := allreduce.BroadcastBytes(t.Context(), g, nil, 0)
				return err
			}
			return allreduce.Broadcast(t.Context(), g, []uint64{7}, 0)
		}) {
			require.ErrorContains(t, as[*allreduce.MismatchError](t, err), "BroadcastBytes")
		}
	})
}

func TestSplitIsUnlikeTheSumThatItBeginsWith(t *testing.T) {
	everyPath(t, 2, func(t *testing.T, j *job) {
		for _, err := range j.join().each(func(g *allreduce.Group) error {
			if g.Rank() == 0 {
				_, err := g.Split(t.Context(), 0, 0)
				return err
			}
			return allreduce.Sum(t.Context(), g, make([]int64, 2*g.Size()))
		}) {
			require.ErrorContains(t, as[*allreduce.MismatchError](t, err), "called Split")
		}
	})
}
