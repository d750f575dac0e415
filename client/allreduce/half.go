package allreduce

import (
	"strconv"

	"github.com/braid-collectives/braid/internal/cpu/kernel"
	"github.com/braid-collectives/braid/wire"
)

// Float16 is the bit pattern of an IEEE 754 binary16 number. Reductions work on it as float32 and
// round once at the end. Go's operators and conversions see only the bits: use NewFloat16 and Float32.
type Float16 uint16

// NewFloat16 rounds f to the nearest Float16, ties to even. Magnitudes from 65520 up become infinite.
func NewFloat16(f float32) Float16 { return Float16(kernel.ToFloat16(f)) }

// Float32 returns the value of h, exactly.
func (h Float16) Float32() float32 { return kernel.FromFloat16(uint16(h)) }

// String formats h as fmt prints h.Float32().
func (h Float16) String() string { return formatHalf(h.Float32()) }

// BFloat16 is the bit pattern of a bfloat16 number, the upper half of a float32. Reductions work on it
// as float32 and round once at the end. Go's operators and conversions see only the bits: use
// NewBFloat16 and Float32.
type BFloat16 uint16

// NewBFloat16 rounds f to the nearest BFloat16, ties to even.
func NewBFloat16(f float32) BFloat16 { return BFloat16(kernel.ToBFloat16(f)) }

// Float32 returns the value of h, exactly.
func (h BFloat16) Float32() float32 { return kernel.FromBFloat16(uint16(h)) }

// String formats h as fmt prints h.Float32().
func (h BFloat16) String() string { return formatHalf(h.Float32()) }

// ToFloat16 is NewFloat16 for a whole slice, with SIMD. Like the three functions below, it panics unless dst and
// src have one length. They must not overlap.
func ToFloat16(dst []Float16, src []float32) {
	halves(wire.Float16).Finish(bytesOf(dst), bytesOf(src), 1)
}

// FromFloat16 is Float16.Float32 for a whole slice.
func FromFloat16(dst []float32, src []Float16) { halves(wire.Float16).Load(bytesOf(dst), bytesOf(src)) }

// ToBFloat16 is NewBFloat16 for a whole slice.
func ToBFloat16(dst []BFloat16, src []float32) {
	halves(wire.BFloat16).Finish(bytesOf(dst), bytesOf(src), 1)
}

// FromBFloat16 is BFloat16.Float32 for a whole slice.
func FromBFloat16(dst []float32, src []BFloat16) {
	halves(wire.BFloat16).Load(bytesOf(dst), bytesOf(src))
}

// halves returns a kernel whose wide form is float32.
func halves(t wire.Type) *kernel.Kernel { return kernel.Best().For(t, wire.Sum) }

func formatHalf(f float32) string { return strconv.FormatFloat(float64(f), 'g', -1, 32) }
