package main

// A half is a 16-bit float format.
type half struct {
	name   string
	widen  func(f *function, to vector)   // from the lower half of b
	narrow func(f *function, from vector) // to the lower half of a
}

var (
	float16s  = half{"Float16", widenFloat16, narrowFloat16}
	bfloat16s = half{"BFloat16", widenBFloat16, narrowBFloat16}
)

func halves() {
	for _, h := range []half{float16s, bfloat16s} {
		routine{name: "widen" + h.name, dst: s4, src: h4, step: h.load}.emit()
		for _, op := range float32s.ops() {
			routine{name: op.name + h.name, dst: s4, src: h4, merges: true, step: h.merging(op.step)}.emit()
		}
		routine{name: "narrow" + h.name, dst: h4, src: s4, step: h.finish}.emit()
		routine{name: "avg" + h.name, dst: h4, src: s4, divides: true, step: h.avg}.emit()
	}
}

func (h half) load(f *function)   { h.widen(f, a) }
func (h half) finish(f *function) { h.narrow(f, b) }

func (h half) merging(combine step) step {
	return func(f *function) {
		h.widen(f, b)
		combine(f)
	}
}

// avg follows kernel.divideToOdd. It divides magnitudes, so that the sign of the remainder, which a
// fused multiply and subtract gives exactly, says whether the quotient was rounded away from zero.
func (h half) avg(f *function) {
	zero := f.every(s4, 0)
	f.logic(and, t2, b, f.every(s4, float32s.sign()))
	f.logic(eor, b, b, t2)
	f.do(fdiv, s4, a, b, divisor)
	f.do(fmls, s4, b, a, divisor)
	f.do(fcmgt, s4, t0, zero, b)
	f.do(facgt, s4, t1, b, zero) // false for NaN
	f.do(add, s4, a, a, t0)
	f.ushr(s4, t1, t1, 31)
	f.logic(orr, a, a, t1)
	f.logic(orr, a, a, t2)
	h.narrow(f, a)
}

func widenFloat16(f *function, to vector)    { f.fcvtl(h4, to, b) }
func narrowFloat16(f *function, from vector) { f.fcvtn(h4, a, from) }
func widenBFloat16(f *function, to vector)   { f.shll(h4, to, b) }

// narrowBFloat16 follows kernel.ToBFloat16.
func narrowBFloat16(f *function, from vector) {
	f.ushr(s4, t0, from, 16)
	f.logic(and, t0, t0, f.every(s4, 1))
	f.do(add, s4, t0, t0, f.every(s4, 0x7fff))
	f.do(add, s4, t0, t0, from)
	f.do(fcmeq, s4, t1, from, from)
	f.logic(orr, a, from, f.every(s4, float32s.quiet()))
	f.logic(bit, a, t0, t1)
	f.shrn(h4, a, a)
}
