package main

import (
	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
)

// Predicates of VCMPPS and VCMPPD.
const (
	unordered operand.U8 = 0x03
	less      operand.U8 = 0x11
	unequal   operand.U8 = 0x0c // false for NaN
)

// A precision is the instructions of one float type.
type precision struct {
	name                                        string
	size                                        int
	quietNaN                                    uint64 // repeated to fill 64 bits
	add, mul, div, min, max, compare, broadcast instruction
	fromInt                                     func(from, upper, to operand.Op)
}

var (
	float32s = precision{
		"Float32", 4, 0x7fc000007fc00000,
		asm.VADDPS, asm.VMULPS, asm.VDIVPS, asm.VMINPS, asm.VMAXPS, asm.VCMPPS, asm.VBROADCASTSS, asm.VCVTSI2SSQ,
	}
	float64s = precision{
		"Float64", 8, 0x7ff8000000000000,
		asm.VADDPD, asm.VMULPD, asm.VDIVPD, asm.VMINPD, asm.VMAXPD, asm.VCMPPD, asm.VBROADCASTSD, asm.VCVTSI2SDQ,
	}
)

func floats() {
	for _, p := range []precision{float32s, float64s} {
		for _, op := range p.ops() {
			merge(op.name+p.name, p.size, op.recipe)
		}
		routine{name: "avg" + p.name, dstSize: p.size, srcSize: p.size, divides: true, recipe: p.avg}.emit()
	}
}

type namedOp struct {
	name   string
	recipe recipe
}

func (p precision) ops() []namedOp {
	return []namedOp{
		{"sum", single(p.add)},
		{"prod", single(p.mul)},
		{"min", p.extreme(p.min, asm.VORPS)},
		{"max", p.extreme(p.max, asm.VANDPS)},
	}
}

// extreme is Min or Max. The instruction returns its second operand when the two are equal or
// unordered, so it is run both ways round: the answers differ only for zeros of unlike sign, which
// join settles, and for NaNs, which are replaced.
func (p precision) extreme(pick, join instruction) recipe {
	return func(f *function) step {
		nan := f.splat64(p.quietNaN)
		return func() {
			p.compare(unordered, b, a, t0)
			pick(a, b, t1)
			pick(b, a, a)
			join(t1, a, a)
			asm.VPBLENDVB(t0, nan, a, a)
		}
	}
}

func (p precision) loadDivisor() {
	x := divisor.AsX()
	asm.VPXOR(x, x, x)
	p.fromInt(asm.Load(asm.Param("ranks"), asm.GP64()), x, x)
	p.broadcast(x, divisor)
}

func (p precision) avg(*function) step {
	p.loadDivisor()
	return func() { p.div(divisor, b, a) }
}
