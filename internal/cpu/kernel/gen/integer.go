package main

import (
	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// integers emits the integer routines. Wrapping sums and products serve both signednesses.
func integers() {
	for _, w := range []struct {
		bits                              string
		size                              int
		sum, prod, minS, maxS, minU, maxU recipe
	}{
		{"8", 1, single(asm.VPADDB), prod8, single(asm.VPMINSB), single(asm.VPMAXSB), single(asm.VPMINUB), single(asm.VPMAXUB)},
		{"16", 2, single(asm.VPADDW), single(asm.VPMULLW), single(asm.VPMINSW), single(asm.VPMAXSW), single(asm.VPMINUW), single(asm.VPMAXUW)},
		{"32", 4, single(asm.VPADDD), single(asm.VPMULLD), single(asm.VPMINSD), single(asm.VPMAXSD), single(asm.VPMINUD), single(asm.VPMAXUD)},
		{"64", 8, single(asm.VPADDQ), prod64, pickSigned(b, a), pickSigned(a, b), pickUnsigned(b, a), pickUnsigned(a, b)},
	} {
		merge("sumInt"+w.bits, w.size, w.sum)
		merge("prodInt"+w.bits, w.size, w.prod)
		merge("minInt"+w.bits, w.size, w.minS)
		merge("maxInt"+w.bits, w.size, w.maxS)
		merge("minUint"+w.bits, w.size, w.minU)
		merge("maxUint"+w.bits, w.size, w.maxU)
	}
}

// prod8 multiplies the even and the odd bytes apart, as 16-bit lanes: there is no byte multiply.
func prod8(f *function) step {
	even := f.splat32(0x00ff00ff)
	return func() {
		asm.VPSRLW(operand.U8(8), a, t0)
		asm.VPANDN(b, even, t1)
		asm.VPMULLW(t1, t0, t0)
		asm.VPMULLW(b, a, a)
		asm.VPAND(even, a, a)
		asm.VPOR(t0, a, a)
	}
}

// prod64 is long multiplication of 32-bit halves; the product of the high halves wraps away.
func prod64(*function) step {
	return func() {
		asm.VPSRLQ(operand.U8(32), a, t0)
		asm.VPSRLQ(operand.U8(32), b, t1)
		asm.VPMULUDQ(b, t0, t0)
		asm.VPMULUDQ(a, t1, t1)
		asm.VPADDQ(t1, t0, t0)
		asm.VPSLLQ(operand.U8(32), t0, t0)
		asm.VPMULUDQ(b, a, a)
		asm.VPADDQ(t0, a, a)
	}
}

// pickSigned chooses, in each 64-bit lane, ifGreater where a > b and otherwise the other operand.
func pickSigned(ifGreater, otherwise reg.VecPhysical) recipe {
	return func(*function) step {
		return func() {
			asm.VPCMPGTQ(b, a, t0)
			asm.VPBLENDVB(t0, ifGreater, otherwise, a)
		}
	}
}

// pickUnsigned is pickSigned for unsigned lanes: flipping the top bits gives them the signed order.
func pickUnsigned(ifGreater, otherwise reg.VecPhysical) recipe {
	return func(f *function) step {
		top := f.splat64(1 << 63)
		return func() {
			asm.VPXOR(top, a, t0)
			asm.VPXOR(top, b, t1)
			asm.VPCMPGTQ(t1, t0, t0)
			asm.VPBLENDVB(t0, ifGreater, otherwise, a)
		}
	}
}
