// Package kernel holds the arithmetic of reductions: a scalar definition of every type and op, and
// SIMD versions that the CPU's features select.
//
// Slices hold little-endian elements at any byte alignment, and may be empty. The raw form of an
// element is wire.Type.Size bytes long. The wide form, in which it is reduced, is float32 for the
// two half types and the raw form for all others, except in a reproducible sum, where it is a tally.
// Slices given to one call must not overlap, except as Finish allows. Slices that hold different
// numbers of elements, or part of one, cause a panic.
//
// Integers wrap. Floats follow IEEE 754, round to nearest even and keep subnormals. Min and Max
// order -0 below +0, and give the positive quiet NaN with an empty payload if either operand is a
// NaN, so they commute bit for bit.
//
// Every Set gives the same bits, with one exception: where a plain Sum, Avg or Prod gives a NaN, its
// sign and payload are unspecified. On amd64 they differ only when both operands are NaNs.
//
// A new element type needs a row in scalarRoutines and, if it is a float, in scalarTallies. SIMD loops, which
// gen/ writes, are optional: a Set takes the scalar ones for a type that it does not list.
package kernel

import (
	"fmt"

	"github.com/braid-collectives/braid/wire"
)

// maxRanks is the largest divisor of Avg: float32 holds every integer up to it exactly.
const maxRanks = 1 << 24

// A loop updates every element of dst from the same element of src. It trusts their lengths.
type loop func(dst, src []byte)

// A finisher is a loop that may also divide by ranks.
type finisher func(raw, wide []byte, ranks int)

// A Kernel is the arithmetic of one op on one type. It is safe for concurrent use.
type Kernel struct {
	load, merge, mergeRaw loop
	finish                finisher
	wordMask              int     // the size of a word of the wide form, less one
	tallies               bool    // a wide element is three words, not one
	growth                int     // how many times as long the wide form is as the raw
	pair                  *Kernel // what serves a group of two better, if anything does
}

// Among returns the kernel with which the ranks of a group of the given size combine values. It has
// k's wide form, so a switch may use k itself.
func (k *Kernel) Among(ranks int) *Kernel {
	if ranks == 2 && k.pair != nil {
		return k.pair
	}
	return k
}

// Load sets wide to raw, widened.
func (k *Kernel) Load(wide, raw []byte) {
	k.check(wide, raw, k.growth)
	announce(wide, raw)
	k.load(wide, raw)
}

// Merge sets each element of wide to itself combined with that of other, which is wide too.
func (k *Kernel) Merge(wide, other []byte) {
	k.check(wide, other, 1)
	announce(wide, other)
	k.merge(wide, other)
}

// MergeRaw sets each element of wide to itself combined with that of raw, widened.
func (k *Kernel) MergeRaw(wide, raw []byte) {
	k.check(wide, raw, k.growth)
	announce(wide, raw)
	k.mergeRaw(wide, raw)
}

// Finish sets raw to the result of a reduction that has reached wide. Avg divides by ranks, which
// must be between 1 and 2^24 for every op. In a plain kernel the exact value, or quotient, is
// rounded once to the raw type, to nearest even. raw may start at the same address as wide.
func (k *Kernel) Finish(raw, wide []byte, ranks int) {
	k.check(wide, raw, k.growth)
	if ranks < 1 || ranks > maxRanks {
		panic(fmt.Sprintf("kernel: cannot finish a reduction over %d ranks", ranks))
	}
	announce(raw, wide)
	k.finish(raw, wide, ranks)
}

// check is all that keeps the assembly inside its slices.
func (k *Kernel) check(wide, other []byte, growth int) {
	if len(wide) != len(other)*growth || len(wide)&k.wordMask != 0 || k.tallies && len(wide)%3 != 0 {
		panic(lengthError{len(wide), len(other)})
	}
}

// A lengthError is formatted only when it is printed, so that check is cheap enough to inline.
type lengthError struct{ wide, other int }

func (e lengthError) Error() string {
	return fmt.Sprintf("kernel: slices of %d and %d bytes do not hold the same whole number of elements", e.wide, e.other)
}

// A Set is one implementation of all kernels.
type Set struct {
	name    string
	kernels [wire.LastType + 1][wire.LastOp + 1]Kernel
	exact   [wire.LastType + 1][wire.Avg + 1]Kernel
	codecs  codecs
}

var (
	scalar = newScalar()
	// supported lists the sets that this CPU can run, slowest first.
	supported = append([]*Set{scalar}, simdSets()...)
)

// Best returns the fastest set that this CPU can run.
func Best() *Set { return supported[len(supported)-1] }

// Scalar returns the set that defines the others. It runs everywhere.
func Scalar() *Set { return scalar }

// Name says which instructions the set uses, such as "scalar" or "avx2".
func (s *Set) Name() string { return s.name }

// For returns the kernel of op on t. It panics unless op.ValidFor(t).
func (s *Set) For(t wire.Type, op wire.Op) *Kernel {
	if !op.ValidFor(t) {
		panic(fmt.Sprintf("kernel: %v is not defined on %v", op, t))
	}
	return &s.kernels[t][op]
}

// Reproducible returns a kernel of op on t whose partials do not depend on the order or grouping in
// which up to 65,536 values are merged. Its wide form has t.ExactSize bytes if op.NeedsExact(t), and
// otherwise it is the plain kernel. It panics unless CanReproduce(t, op).
func (s *Set) Reproducible(t wire.Type, op wire.Op) *Kernel {
	switch {
	case !CanReproduce(t, op):
		panic(fmt.Sprintf("kernel: %v on %v cannot be reproducible", op, t))
	case op.NeedsExact(t):
		return &s.exact[t][op]
	}
	return s.For(t, op)
}
