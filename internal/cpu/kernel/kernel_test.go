package kernel

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/wire"
)

func TestBadLengthsPanic(t *testing.T) {
	eachKernel(t, supported, func(t *testing.T, k *Kernel, typ wire.Type, _ wire.Op) {
		for _, c := range calls(typ) {
			d, s := c.dst.Size(), c.src.Size()
			bad := [][2]int{{0, s}, {d, 0}, {8 * d, 9 * s}, {9 * d, 8 * s}, {8*d + 1, 8 * s}, {8 * d, 8*s + 1}}
			if d > 1 {
				bad = append(bad, [2]int{d + d/2, s + s/2})
			}
			for _, n := range bad {
				require.Panics(t, func() { c.run(k, make([]byte, n[0]), make([]byte, n[1])) }, "%s of %d bytes", c.name, n)
			}
			require.NotPanics(t, func() { c.run(k, nil, nil) }, c.name)
		}
	})
}

func TestMisuseNamesItsCause(t *testing.T) {
	k := Best().For(wire.Float32, wire.Avg)
	require.PanicsWithError(t, "kernel: slices of 8 and 4 bytes do not hold the same whole number of elements",
		func() { k.Merge(make([]byte, 8), make([]byte, 4)) })
	require.PanicsWithValue(t, "kernel: cannot finish a reduction over 0 ranks", func() { k.Finish(nil, nil, 0) })
	require.PanicsWithValue(t, "kernel: cannot finish a reduction over 16777217 ranks", func() { k.Finish(nil, nil, maxRanks+1) })
	require.PanicsWithValue(t, "kernel: Avg is not defined on int32", func() { Best().For(wire.Int32, wire.Avg) })
	require.PanicsWithValue(t, "kernel: Sum is not defined on type(0)", func() { Best().For(0, wire.Sum) })
}

func TestNoAllocation(t *testing.T) {
	dst, src := make([]byte, 1408), make([]byte, 1408)
	eachKernel(t, supported, func(t *testing.T, k *Kernel, typ wire.Type, op wire.Op) {
		all, count := calls(typ), len(dst)/typ.WideSize()
		require.Zero(t, testing.AllocsPerRun(10, func() {
			Best().For(typ, op)
			for _, c := range all {
				c.run(k, dst[:count*c.dst.Size()], src[:count*c.src.Size()])
			}
		}))
	})
}

// BenchmarkBlock times each method on one block, in bytes of its wide form.
func BenchmarkBlock(b *testing.B) {
	for _, s := range supported {
		for typ := wire.Int8; typ.Valid(); typ++ {
			for op := wire.Sum; op <= wire.LastOp; op++ {
				if op.ValidFor(typ) {
					b.Run(fmt.Sprintf("%s/%v/%v", s.Name(), typ, op), func(b *testing.B) { benchmarkCalls(b, s.For(typ, op), typ) })
				}
			}
		}
	}
}

func benchmarkCalls(b *testing.B, k *Kernel, typ wire.Type) {
	const block = 1408
	count := block / typ.WideSize()
	for _, c := range calls(typ) {
		b.Run(c.name, func(b *testing.B) {
			dst, src := make([]byte, count*c.dst.Size()), make([]byte, count*c.src.Size())
			b.SetBytes(block)
			for b.Loop() {
				c.run(k, dst, src)
			}
		})
	}
}
