package workload

import (
	"context"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/braid-collectives/braid/client/allreduce"
	"github.com/braid-collectives/braid/client/allreduce/allreducetest"
	"github.com/braid-collectives/braid/wire"
)

var codedShape = Shape{Count: 18_000, Batch: 2, InPlace: true}

func TestCodedSumsAreMeasuredAndPass(t *testing.T) {
	for code, tolerance := range tolerances {
		allreducetest.Join(t, allreduce.Config{WorldSize: 3, Transport: "^shm", Compress: code}).Run(func(ctx context.Context, g *allreduce.Group) error {
			for i, name := range []string{AllReduce, ReduceScatter} {
				op := []wire.Op{wire.Avg, wire.Sum}[i]
				c, _ := Named(name)
				sample, err := Time(ctx, g.Barrier, c.New(g, Call{Type: wire.Float32, Op: op, Code: code}, new(Memory)), codedShape, 33)
				if err != nil {
					return err
				}
				assert.Zero(t, sample.Wrong)
				assert.InDelta(t, math.Log(tolerance/5), math.Log(sample.Accuracy.SquaredError()), 2, "%v of %v", code, name)
				assert.Equal(t, 1.0, sample.Accuracy.Share())
			}
			return nil
		})
	}
}

func TestACodeHidesNoMissedRankNorUnlikeBits(t *testing.T) {
	allreducetest.Run(t, 3, func(ctx context.Context, g *allreduce.Group) error {
		w := Collectives[0].New(g, Call{Type: wire.Float32, Op: wire.Sum, Code: allreduce.CodeInt4}, new(Memory)).(*coded)
		sum, nothing := w.operate, func([]byte) {}
		for _, fault := range []struct {
			count         int
			before, after func([]byte)
		}{
			{longRun / 2, func(src []byte) { clear(src) }, nothing},
			{9000, func(src []byte) { View[float32](src)[5] = float32(math.NaN()) }, nothing},
			{9000, nothing, func(dst []byte) { dst[0] ^= 1 }},
		} {
			w.operate = func(ctx context.Context, all []buffers) error {
				if g.Rank() == 1 {
					fault.before(all[1].src)
					defer fault.after(all[1].dst)
				}
				return sum(ctx, all)
			}
			sample, err := Time(ctx, g.Barrier, w, Shape{Count: fault.count, Batch: 2, InPlace: true}, 0)
			if err != nil {
				return err
			}
			assert.Positive(t, sample.Wrong)
		}
		return nil
	})
}
