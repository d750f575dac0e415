package allreduce_test

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/client/allreduce"
	"github.com/braid-collectives/braid/switchd/server"
)

// Ranks try plain sums only after some MiB of coded ones. These tests send less, so no code of theirs is waived.
const codedCount = 16<<10 + 37 // of float32: over 64 KiB, with a ragged end

// mostError holds for three ranks even if all round the same way, as in a sum of few blocks they may.
var mostError = map[allreduce.Code]float64{allreduce.CodeBF16: 4e-5, allreduce.CodeInt8: 5e-4, allreduce.CodeInt4: 0.12}

// everyCarrier runs a test through a switch and directly, by datagrams and by streams.
func everyCarrier(t *testing.T, size int, test func(*testing.T, *job)) {
	t.Parallel()
	by := func(transport string, switched bool) meeting {
		return meeting{transport, func(j *job) {
			j.Transport = transport
			if switched {
				j.through(server.Config{})
			}
		}}
	}
	forMeetings(t, size, test, by("switch", true), by("stream", true), by("direct", false), by("tcp", false))
}

func gradient(rank, count int) []float32 {
	values, r := make([]float32, count), rand.New(rand.NewPCG(uint64(rank), 1))
	for i := range values {
		values[i] = float32(math.Ldexp(r.NormFloat64(), i/1000%5))
	}
	return values
}

// squaredError is that of got from the sum of all ranks' gradients from an element on, over the squared norm.
func squaredError(got []float32, first, ranks int) float64 {
	want := make([]float64, len(got))
	for rank := range ranks {
		for i, v := range gradient(rank, first+len(got))[first:] {
			want[i] += float64(v)
		}
	}
	var off, norm float64
	for i, v := range want {
		off += (float64(got[i]) - v) * (float64(got[i]) - v)
		norm += v * v
	}
	return off / norm
}

// sumGradients returns the result, which must have the same bits on all ranks.
func (all groups) sumGradients(t *testing.T, op allreduce.Op, count int) []float32 {
	t.Helper()
	results := make([][]float32, len(all))
	all.must(t, func(g *allreduce.Group) error {
		results[g.Rank()] = gradient(g.Rank(), count)
		return allreduce.Do(t.Context(), g, op, results[g.Rank()], results[g.Rank()])
	})
	for _, result := range results {
		require.Equal(t, results[0], result)
	}
	return results[0]
}

func requireRounded(t *testing.T, code allreduce.Code, got []float32, first, ranks int) {
	t.Helper()
	off := squaredError(got, first, ranks)
	require.Less(t, off, mostError[code], code)
	require.Greater(t, off, mostError[code]/200, code)
}

func requireExact(t *testing.T, got []float32, ranks int) {
	t.Helper()
	require.Less(t, squaredError(got, 0, ranks), 1e-13)
}

func TestEveryReductionTakesEveryCode(t *testing.T) {
	everyCarrier(t, 3, func(t *testing.T, j *job) {
		all := j.join()
		for code := range mostError {
			op := allreduce.OpSum.Coded(code)
			requireRounded(t, code, all.sumGradients(t, op, codedCount), 0, 3)

			const part = 2001
			atRoot, parts := make([]float32, 3*part), make([]float32, 3*part)
			all.must(t, func(g *allreduce.Group) error {
				src := gradient(g.Rank(), 3*part)
				return errors.Join(allreduce.Reduce(t.Context(), g, op, atRoot, src, 1),
					allreduce.ReduceScatter(t.Context(), g, op, parts[g.Rank()*part:][:part], src))
			})
			requireRounded(t, code, atRoot, 0, 3)
			requireRounded(t, code, parts, 0, 3)
		}
		const each = 4 * (codedCount + 6*2001)
		stats := all[2].Stats().Codes
		require.InEpsilon(t, each*(1./2+47./64+55./64), stats.Saved, 0.01)
		require.Equal(t, allreduce.CodeStats{BF16: each, Int8: each, Int4: each, Saved: stats.Saved}, stats)
	})
}

func TestAGroupsCodeIsForLongFloatSumsThatChooseNoOther(t *testing.T) {
	t.Parallel()
	j := newJob(t, 3)
	j.Compress = "int8"
	all := j.join()
	requireExact(t, all.sumGradients(t, allreduce.OpSum, 16<<10-1), 3)
	requireExact(t, all.sumGradients(t, allreduce.OpSum.Coded(allreduce.CodeNone), codedCount), 3)
	all.sumGradients(t, allreduce.OpMax.Coded(allreduce.CodeInt4), codedCount)
	all.sum(t, codedCount)
	all.must(t, func(g *allreduce.Group) error { return allreduce.Sum(t.Context(), g, make([]float64, codedCount)) })
	require.Zero(t, all[0].Stats().Codes)

	requireRounded(t, allreduce.CodeInt8, all.sumGradients(t, allreduce.OpSum, 16<<10), 0, 3)
	requireRounded(t, allreduce.CodeInt8, all.sumGradients(t, allreduce.OpSum.Coded("int4").Coded(""), 16<<10), 0, 3)
	requireRounded(t, allreduce.CodeBF16, all.sumGradients(t, allreduce.OpSum.Coded("bf16"), 1000), 0, 3)
}

func TestNewGroupsInheritTheCode(t *testing.T) {
	t.Parallel()
	j := newJob(t, 3)
	j.Compress = allreduce.CodeInt4
	all := j.join()
	parts := make(groups, 3)
	all.must(t, func(g *allreduce.Group) (err error) {
		parts[g.Rank()], err = g.Split(t.Context(), 0, 0)
		return err
	})
	requireRounded(t, j.Compress, parts.sumGradients(t, allreduce.OpSum, codedCount), 0, 3)
	parts.must(t, (*allreduce.Group).Close)
	all = all.regroup(t, (*allreduce.Group).Grow)
	requireRounded(t, j.Compress, all.sumGradients(t, allreduce.OpSum, codedCount), 0, 3)
	require.NoError(t, all[2].Close())
	requireRounded(t, j.Compress, all[:2].regroup(t, (*allreduce.Group).Shrink).sumGradients(t, allreduce.OpSum, codedCount), 0, 2)
}

func TestAFuserHasItsOpsCode(t *testing.T) {
	t.Parallel()
	j := newJob(t, 2)
	j.Compress = allreduce.CodeInt4
	all := j.join()
	fused := func(code allreduce.Code) []float32 {
		values := [][]float32{gradient(0, codedCount), gradient(1, codedCount)}
		all.must(t, func(g *allreduce.Group) error {
			f := allreduce.NewFuser[float32](g, allreduce.OpSum.Coded(code), 0)
			f.Add(t.Context(), values[g.Rank()][:100])
			f.Add(t.Context(), values[g.Rank()][100:])
			return f.Wait(t.Context())
		})
		return values[0]
	}
	requireExact(t, fused(allreduce.CodeNone), 2)
	requireRounded(t, allreduce.CodeInt8, fused(allreduce.CodeInt8), 0, 2)
	requireRounded(t, allreduce.CodeInt4, fused(""), 0, 2)
}

// checkSpecials averages ones in a type, beside zeros, infinities and a NaN.
func checkSpecials[T allreduce.Element](t *testing.T, all groups, code allreduce.Code, from func(float32) T, to func(T) float32) {
	t.Helper()
	inf := float32(math.Inf(1))
	results := make([][]T, len(all))
	all.must(t, func(g *allreduce.Group) error {
		values := make([]T, codedCount)
		for i := 0; i < len(values); i += 2 {
			values[i] = from(1)
		}
		values[100*g.Rank()] = from([]float32{inf, -inf, inf - inf}[g.Rank()])
		values[codedCount-1] = from([]float32{inf, -inf, 1}[g.Rank()])
		results[g.Rank()] = values
		return allreduce.Do(t.Context(), g, allreduce.OpAvg.Coded(code), values, values)
	})
	for _, result := range results {
		for i, element := range result {
			switch v := to(element); {
			case i == 0 || i == 100:
				require.Equal(t, inf*float32(50-i), v)
			case i == 200 || i == codedCount-1:
				require.True(t, math.IsNaN(float64(v)), "%v: element %d is %v", code, i, v)
			case i%2 == 1 && v != 0 || i%2 == 0 && !(v > 0.6 && v < 1.4):
				t.Fatalf("%v of %T: element %d is %v", code, element, i, v)
			}
		}
	}
}

func TestCodesKeepInfinitiesNaNsAndZerosInEveryType(t *testing.T) {
	everyCarrier(t, 3, func(t *testing.T, j *job) {
		all := j.join()
		same := func(v float32) float32 { return v }
		for code := range mostError {
			checkSpecials(t, all, code, same, same)
			checkSpecials(t, all, code, allreduce.NewFloat16, allreduce.Float16.Float32)
			checkSpecials(t, all, code, allreduce.NewBFloat16, allreduce.BFloat16.Float32)
		}
		stats := all[0].Stats().Codes
		require.Equal(t, allreduce.CodeStats{BF16: 4 * codedCount, Int8: 8 * codedCount, Int4: 8 * codedCount, Saved: stats.Saved}, stats)
	})
}

func TestSharedMemoryWaivesTheCode(t *testing.T) {
	t.Parallel()
	j := newJob(t, 3)
	j.Transport, j.Compress = "", allreduce.CodeInt4
	all := j.join()
	result := all.sumGradients(t, allreduce.OpSum, codedCount)
	if all[0].Stats().InMemory == 0 {
		t.Skip("ranks cannot share memory here")
	}
	requireExact(t, result, 3)
	require.Equal(t, allreduce.CodeStats{Waived: 4 * codedCount}, all[0].Stats().Codes)
}

func TestUnlikeCodesAreAMismatch(t *testing.T) {
	for _, other := range []allreduce.Code{allreduce.CodeNone, allreduce.CodeInt4} {
		t.Run(string(other), func(t *testing.T) {
			everyPath(t, 2, func(t *testing.T, j *job) {
				j.Compress = allreduce.CodeInt8
				first := j.begin(0)
				j.Compress = other
				for _, err := range j.join(first).each(func(g *allreduce.Group) error { return allreduce.Sum(t.Context(), g, gradient(0, codedCount)) }) {
					require.Len(t, as[*allreduce.MismatchError](t, err).Calls, 2)
					require.ErrorContains(t, err, "coded as int8")
					require.ErrorContains(t, err, "the same BRAID_COMPRESS")
				}
			})
		})
	}
}

func TestCodesThatCannotBeHadAreRefused(t *testing.T) {
	t.Parallel()
	_, err := allreduce.Join(t.Context(), allreduce.Config{WorldSize: 1, Compress: "fp8"})
	require.ErrorContains(t, err, `BRAID_COMPRESS: "fp8" is not one of none, bf16, int8 and int4`)
	_, err = allreduce.Join(t.Context(), allreduce.Config{WorldSize: 1, Compress: "int8", Reproducible: true})
	require.ErrorContains(t, err, "cannot go with BRAID_REPRODUCIBLE")

	j := newJob(t, 2)
	j.Reproducible = true
	all, one := j.join(), []float32{1}
	require.ErrorContains(t, allreduce.Do(t.Context(), all[0], allreduce.OpSum.Coded("int8"), one, one), "this group is Reproducible")
	require.ErrorContains(t, allreduce.Do(t.Context(), all[0], allreduce.OpSum.Coded("fp8"), one, one), "its code is not one of")
	requireExact(t, all.sumGradients(t, allreduce.OpSum.Coded(allreduce.CodeNone), 100), 2)
}

// Programs use these as values, so not even a variadic argument may be added.
var (
	_ func(context.Context, *allreduce.Group, []float32) error                                       = allreduce.Sum
	_ func(context.Context, *allreduce.Group, allreduce.Op, []float32, []float32) *allreduce.Request = allreduce.Start
	_ func(*allreduce.Group, allreduce.Op, int) *allreduce.Fuser[float32]                            = allreduce.NewFuser
)
