package allreduce_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/client/allreduce"
	"github.com/braid-collectives/braid/switchd/server"
)

// operand is small enough that four of them reduce exactly in every type. Its period is prime.
func operand(rank, i int) float64 { return float64(1 + (i%251*(rank+2)+rank)%251%3) }

func reference(op allreduce.Op, size, i int) float64 {
	v := operand(0, i)
	for rank := 1; rank < size; rank++ {
		x := operand(rank, i)
		switch op {
		case allreduce.OpMin:
			v = min(v, x)
		case allreduce.OpMax:
			v = max(v, x)
		case allreduce.OpProd:
			v *= x
		default:
			v += x
		}
	}
	if op == allreduce.OpAvg {
		v /= float64(size)
	}
	return v
}

func generate[T any](count int, of func(float64) T, value func(int) float64) []T {
	buf := make([]T, count)
	for i := range buf {
		buf[i] = of(value(i))
	}
	return buf
}

// reduceEveryWay checks each op on one type, out of place and in place, over many blocks and a short tail.
func reduceEveryWay[T allreduce.Element](t *testing.T, all groups, of func(float64) T) {
	const count = 20_011
	inPlace := map[allreduce.Op]func(context.Context, *allreduce.Group, []T) error{
		allreduce.OpSum: allreduce.Sum[T], allreduce.OpMin: allreduce.Min[T],
		allreduce.OpMax: allreduce.Max[T], allreduce.OpProd: allreduce.Prod[T],
	}
	if of(0.5) != of(0) {
		inPlace[allreduce.OpAvg] = allreduce.Avg[T]
	}
	for op, reduce := range inPlace {
		want := generate(count, of, func(i int) float64 { return reference(op, len(all), i) })
		all.must(t, func(g *allreduce.Group) error {
			own := generate(count, of, func(i int) float64 { return operand(g.Rank(), i) })
			src, dst := slices.Clone(own), make([]T, count)
			if err := errors.Join(allreduce.Do(t.Context(), g, op, dst, src), reduce(t.Context(), g, src[:0])); err != nil {
				return err
			}
			if !slices.Equal(dst, want) || !slices.Equal(src, own) {
				return fmt.Errorf("%v on %T out of place: dst is wrong, or src has changed", op, dst)
			}
			if err := reduce(t.Context(), g, own); err != nil || slices.Equal(own, want) {
				return err
			}
			return fmt.Errorf("%v on %T in place is wrong", op, dst)
		})
	}
}

func number[T allreduce.Element](v float64) T { return T(v) }

func reduceEveryType(t *testing.T, all groups) {
	type weight float32
	reduceEveryWay(t, all, number[int])
	reduceEveryWay(t, all, number[int8])
	reduceEveryWay(t, all, number[int16])
	reduceEveryWay(t, all, number[int32])
	reduceEveryWay(t, all, number[int64])
	reduceEveryWay(t, all, number[uint8])
	reduceEveryWay(t, all, number[uint16])
	reduceEveryWay(t, all, number[uint32])
	reduceEveryWay(t, all, number[uint64])
	reduceEveryWay(t, all, number[float32])
	reduceEveryWay(t, all, number[float64])
	reduceEveryWay(t, all, number[weight])
	reduceEveryWay(t, all, func(v float64) allreduce.Float16 { return allreduce.NewFloat16(float32(v)) })
	reduceEveryWay(t, all, func(v float64) allreduce.BFloat16 { return allreduce.NewBFloat16(float32(v)) })
}

func TestEveryTypeAndOp(t *testing.T) {
	everyPath(t, 4, func(t *testing.T, j *job) { reduceEveryType(t, j.join()) })
}

func TestWithoutFastPaths(t *testing.T) {
	t.Setenv("BRAID_DISABLE", "gso,gro,simd")
	j := newJob(t, 4)
	j.through(server.Config{Disable: "gso,gro,simd"})
	all := j.join()
	reduceEveryType(t, all)
	all.sum(t, 300_000)
	require.Contains(t, j.log.String(), "kernels=scalar gso=false gro=false")
}

// gives checks the reduction of one element, of which each rank has its own value.
func gives[T allreduce.Element](t *testing.T, all groups, op allreduce.Op, want T, values ...T) {
	t.Helper()
	got := slices.Clone(values)
	all.must(t, func(g *allreduce.Group) error {
		return allreduce.Do(t.Context(), g, op, got[g.Rank():][:1], values[g.Rank():][:1])
	})
	require.Equal(t, fmt.Sprint(slices.Repeat([]T{want}, len(all))), fmt.Sprint(got), "%v of %v", op, values)
}

func TestArithmeticAtTheEdges(t *testing.T) {
	everyPath(t, 3, func(t *testing.T, j *job) {
		all, half, minusZero := j.join(), allreduce.NewFloat16, math.Copysign(0, -1)
		gives[int8](t, all, allreduce.OpSum, -127, 127, 1, 1)
		gives[int](t, all, allreduce.OpMin, math.MinInt, 1, math.MinInt, -1)
		gives[uint64](t, all, allreduce.OpMax, math.MaxUint64, 1, math.MaxUint64, 2)
		gives(t, all, allreduce.OpMax, math.NaN(), 1, math.NaN(), 2)
		gives(t, all, allreduce.OpMin, minusZero, 0, minusZero, 0)
		gives(t, all, allreduce.OpSum, half(2050), half(2048), half(1), half(1)) // 2048 if rounded twice
		gives(t, all, allreduce.OpAvg, half(60000), half(60000), half(60000), half(60000))
	})
}

func TestInexactSumsHaveTheSameBitsEverywhere(t *testing.T) {
	everyPath(t, 5, func(t *testing.T, j *job) {
		sums := make([][]float32, j.WorldSize)
		j.join().must(t, func(g *allreduce.Group) error {
			sums[g.Rank()] = generate(100_000, number[float32], func(i int) float64 { return math.Tan(float64(7*i + g.Rank())) })
			return allreduce.Sum(t.Context(), g, sums[g.Rank()])
		})
		for _, sum := range sums[1:] {
			require.True(t, slices.Equal(sums[0], sum))
		}
	})
}

func TestOddSizesAndCounts(t *testing.T) {
	t.Parallel()
	for _, size := range []int{1, 2, 3, 7} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			everyPath(t, size, func(t *testing.T, j *job) {
				all := j.join()
				all.must(t, func(g *allreduce.Group) error { return allreduce.Sum[float32](t.Context(), g, nil) })
				for _, count := range []int{0, 1, size - 1, size + 1, 1117, 70_001} {
					all.sum(t, count)
				}
				require.EqualValues(t, 7, all[0].Stats().Operations)
			})
		})
	}
}

func TestManyInFlight(t *testing.T) {
	everyPath(t, 3, func(t *testing.T, j *job) {
		j.join().must(t, func(g *allreduce.Group) (err error) {
			sums, requests := make([][]int64, 500), make([]*allreduce.Request, 500)
			for i := range sums {
				sums[i] = telltale(g.Rank(), i%7*i*(1+i%100/99*30))
				requests[i] = allreduce.Start(t.Context(), g, allreduce.OpSum, sums[i], sums[i])
			}
			for i, r := range slices.Backward(requests) {
				<-r.Done()
				err = errors.Join(err, r.Wait(), checkTelltale(sums[i], g.Size()))
			}
			return err
		})
	})
}

func TestBroadcastFromEveryRoot(t *testing.T) {
	everyPath(t, 3, func(t *testing.T, j *job) {
		all := j.join()
		for root := range all {
			for _, count := range []int{0, 1, 100_003} {
				all.must(t, func(g *allreduce.Group) error {
					buf := telltale(g.Rank(), count)
					if err := allreduce.Broadcast(t.Context(), g, buf, root); err != nil || slices.Equal(buf, telltale(root, count)) {
						return err
					}
					return fmt.Errorf("wrong copy of %d elements from rank %d", count, root)
				})
			}
		}
	})
}

func TestBarrierWaitsForTheLast(t *testing.T) {
	everyPath(t, 3, func(t *testing.T, j *job) {
		all := j.join()
		for last := range all {
			var arrived atomic.Bool
			all.must(t, func(g *allreduce.Group) error {
				if g.Rank() == last {
					time.Sleep(50 * time.Millisecond)
					arrived.Store(true)
				}
				if err := g.Barrier(t.Context()); err != nil || arrived.Load() {
					return err
				}
				return fmt.Errorf("left before rank %d came", last)
			})
		}
	})
}
