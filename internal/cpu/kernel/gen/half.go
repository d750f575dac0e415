package main

import (
	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// A half is a 16-bit float format.
type half struct {
	name   string
	widen  func(to reg.VecPhysical)                     // from the low half of b
	narrow func(f *function, from reg.VecPhysical) step // to the low half of a
}

func halves() {
	for _, h := range []half{{"Float16", widenFloat16, narrowFloat16}, {"BFloat16", widenBFloat16, narrowBFloat16}} {
		routine{name: "widen" + h.name, dstSize: 4, srcSize: 2, recipe: h.load}.emit()
		for _, op := range float32s.ops() {
			routine{name: op.name + h.name, dstSize: 4, srcSize: 2, merges: true, recipe: h.merging(op.recipe)}.emit()
		}
		routine{name: "narrow" + h.name, dstSize: 2, srcSize: 4, recipe: h.finish}.emit()
		routine{name: "avg" + h.name, dstSize: 2, srcSize: 4, divides: true, recipe: h.avg}.emit()
	}
}

func (h half) load(*function) step { return func() { h.widen(a) } }

func (h half) merging(op recipe) recipe {
	return func(f *function) step {
		combine := op(f)
		return func() {
			h.widen(b)
			combine()
		}
	}
}

func (h half) finish(f *function) step { return h.narrow(f, b) }

// avg follows kernel.divideToOdd. It divides magnitudes, so that the sign of the remainder, which a
// fused multiply and add gives exactly, says whether the quotient was rounded away from zero.
func (h half) avg(f *function) step {
	float32s.loadDivisor()
	sign, zero, narrow := f.splat32(1<<31), f.splat32(0), h.narrow(f, a)
	return func() {
		asm.VPAND(sign, b, t2)
		asm.VPXOR(t2, b, b)
		asm.VDIVPS(divisor, b, a)
		asm.VFNMADD231PS(divisor, a, b)
		asm.VCMPPS(less, zero, b, t0)
		asm.VCMPPS(unequal, zero, b, t1)
		asm.VPADDD(t0, a, a)
		asm.VPSRLD(operand.U8(31), t1, t1)
		asm.VPOR(t1, a, a)
		asm.VPOR(t2, a, a)
		narrow()
	}
}

func widenFloat16(to reg.VecPhysical) { asm.VCVTPH2PS(b.AsX(), to) }

func narrowFloat16(_ *function, from reg.VecPhysical) step {
	const nearestEven operand.U8 = 0
	return func() { asm.VCVTPS2PH(nearestEven, from, a.AsX()) }
}

func widenBFloat16(to reg.VecPhysical) {
	asm.VPMOVZXWD(b.AsX(), to)
	asm.VPSLLD(operand.U8(16), to, to)
}

// narrowBFloat16 follows kernel.ToBFloat16.
func narrowBFloat16(f *function, from reg.VecPhysical) step {
	one, almostHalf, quiet := f.splat32(1), f.splat32(0x7fff), f.splat32(0x00400000)
	return func() {
		asm.VPSRLD(operand.U8(16), from, t0)
		asm.VPAND(one, t0, t0)
		asm.VPADDD(almostHalf, t0, t0)
		asm.VPADDD(from, t0, t0)
		asm.VCMPPS(unordered, from, from, t1)
		asm.VPOR(quiet, from, a)
		asm.VPBLENDVB(t1, a, t0, a)
		asm.VPSRLD(operand.U8(16), a, a)
		asm.VEXTRACTI128(operand.U8(1), a, t0.AsX())
		asm.VPACKUSDW(t0.AsX(), a.AsX(), a.AsX())
	}
}
