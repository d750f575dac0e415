package allreduce_test

import (
	"context"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/client/allreduce"
)

const fedCount = 3 * 1001

var int4Sum = allreduce.OpSum.Coded(allreduce.CodeInt4)

// A fedBack starts a reduction. Once that is done on all ranks, whole has its result.
type fedBack func(ctx context.Context, g *allreduce.Group, whole, src []float32, f *allreduce.Feedback) *allreduce.Request

func fedAllReduce(ctx context.Context, g *allreduce.Group, whole, src []float32, f *allreduce.Feedback) *allreduce.Request {
	if g.Rank() != 0 {
		whole = src
	}
	return allreduce.StartWithFeedback(ctx, g, int4Sum, whole, src, f)
}

func fedReduce(ctx context.Context, g *allreduce.Group, whole, src []float32, f *allreduce.Feedback) *allreduce.Request {
	return allreduce.StartReduceWithFeedback(ctx, g, int4Sum, whole, src, 1, f)
}

func fedReduceScatter(ctx context.Context, g *allreduce.Group, whole, src []float32, f *allreduce.Feedback) *allreduce.Request {
	part := len(src) / g.Size()
	return allreduce.StartReduceScatterWithFeedback(ctx, g, int4Sum, whole[g.Rank()*part:][:part], src, f)
}

func newFeedbacks(ranks int) (each []*allreduce.Feedback) {
	for range ranks {
		each = append(each, allreduce.NewFeedback(fedCount))
	}
	return each
}

func (all groups) fedStep(t *testing.T, start fedBack, each []*allreduce.Feedback, spoil ...float32) []float32 {
	t.Helper()
	whole := make([]float32, fedCount)
	all.must(t, func(g *allreduce.Group) error {
		src := gradient(g.Rank(), fedCount)
		if g.Rank() == 1 {
			copy(src, spoil)
		}
		return start(t.Context(), g, whole, src, each[g.Rank()]).Wait()
	})
	return whole
}

func saved(t *testing.T, each []*allreduce.Feedback) (states [][]float32) {
	t.Helper()
	for _, f := range each {
		state := make([]float32, f.Len())
		require.NoError(t, f.Save(state))
		states = append(states, state)
	}
	return states
}

// What the results lack after any number of steps is just what the ranks' Feedbacks hold.
func TestFeedbackLosesNothing(t *testing.T) {
	everyCarrier(t, 3, func(t *testing.T, j *job) {
		const steps = 8
		all := j.join()
		for _, start := range []fedBack{fedAllReduce, fedReduce, fedReduceScatter} {
			each, mean := newFeedbacks(3), make([]float32, fedCount)
			add := func(values []float32) {
				for i, v := range values {
					mean[i] += v / steps
				}
			}
			for range steps {
				add(all.fedStep(t, start, each))
			}
			require.Less(t, squaredError(mean, 0, 3), mostError[allreduce.CodeInt4]/steps/steps)
			for _, state := range saved(t, each) {
				add(state)
			}
			require.Less(t, squaredError(mean, 0, 3), 2e-5) // a merged partial is rounded too, to int8
		}
	})
}

func TestAStepThatIsNotFiniteLeavesFeedbackUnchanged(t *testing.T) {
	everyCarrier(t, 3, func(t *testing.T, j *job) {
		all, each := j.join(), newFeedbacks(3)
		for _, start := range []fedBack{fedAllReduce, fedReduce} {
			all.fedStep(t, start, each)
			before := saved(t, each)
			require.True(t, math.IsInf(float64(all.fedStep(t, start, each, 0, float32(math.Inf(1)))[1]), 1))
			require.True(t, math.IsNaN(float64(all.fedStep(t, start, each, float32(math.NaN()))[0])))
			require.Equal(t, before, saved(t, each))
			all.fedStep(t, start, each)
			require.NotEqual(t, before, saved(t, each))
		}
	})
}

func TestLoadedFeedbackCarriesOn(t *testing.T) {
	t.Parallel()
	all, each, loaded := newJob(t, 2).join(), newFeedbacks(2), newFeedbacks(2)
	first := all.fedStep(t, fedAllReduce, each)
	for rank, state := range saved(t, each) {
		require.NoError(t, loaded[rank].Load(state))
	}
	second := all.fedStep(t, fedAllReduce, each)
	all = newJob(t, 2).join()
	all.sum(t, 1) // so that the same ranks lead
	require.NotEqual(t, first, second)
	require.Equal(t, second, all.fedStep(t, fedAllReduce, loaded))
}

func TestFeedbackServesOneCallOfItsLength(t *testing.T) {
	everyPath(t, 2, func(t *testing.T, j *job) {
		all, f, values := j.join(), allreduce.NewFeedback(fedCount), gradient(0, fedCount)
		start := func(values []float32, f *allreduce.Feedback) *allreduce.Request {
			return allreduce.StartWithFeedback(t.Context(), all[0], int4Sum, values, slices.Clone(values), f)
		}
		require.ErrorContains(t, start(values[1:], f).Wait(), "the Feedback is for 3003 elements, not 3002")
		require.ErrorContains(t, start(values, new(allreduce.Feedback)).Wait(), "NewFeedback")
		require.ErrorContains(t, allreduce.StartWithFeedback(t.Context(), all[0], int4Sum, nil, values, f).Wait(), "the lengths differ")
		require.ErrorContains(t, f.Load(values[1:]), "not 3002")
		require.ErrorContains(t, f.Load(append([]float32{float32(math.NaN())}, values[1:]...)), "NaN")
		require.NoError(t, f.Load(values))

		pending := start(slices.Clone(values), f)
		for _, err := range []error{start(values, f).Wait(), f.Save(values), f.Load(values)} {
			require.ErrorContains(t, err, "another call has the Feedback")
		}
		all[1].Abort(nil)
		_ = as[*allreduce.AbortError](t, pending.Wait())
		_ = as[*allreduce.AbortError](t, start(slices.Clone(values), f).Wait())
		require.Equal(t, values, saved(t, []*allreduce.Feedback{f})[0])
	})
}
