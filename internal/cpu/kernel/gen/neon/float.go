package main

// A precision is a float type that vectors do arithmetic in.
type precision struct {
	shape
	name     string
	fraction int // bits
}

var (
	float32s = precision{s4, "Float32", 23}
	float64s = precision{d2, "Float64", 52}
)

func (p precision) sign() uint64     { return 1 << (p.bits() - 1) }
func (p precision) infinity() uint64 { return p.sign() - 1<<p.fraction }
func (p precision) quiet() uint64    { return 1 << (p.fraction - 1) }

func floats() {
	for _, p := range []precision{float32s, float64s} {
		for _, op := range p.ops() {
			merge(op.name+p.name, p.shape, op.step)
		}
		routine{name: "avg" + p.name, dst: p.shape, src: p.shape, divides: true, step: p.avg}.emit()
	}
}

type namedOp struct {
	name string
	step step
}

func (p precision) ops() []namedOp {
	return []namedOp{
		{"sum", single(fadd, p.shape)},
		{"prod", single(fmul, p.shape)},
		{"min", p.extreme(fmin)},
		{"max", p.extreme(fmax)},
	}
}

// extreme is Min or Max. The instruction orders -0 below +0 and propagates NaNs, but keeps their payloads.
func (p precision) extreme(op opcode) step {
	return func(f *function) {
		f.do(op, p.shape, a, a, b)
		f.do(fcmeq, p.shape, t0, a, a)
		f.logic(bif, a, f.every(p.shape, p.infinity()|p.quiet()), t0)
	}
}

func (p precision) avg(f *function) { f.do(fdiv, p.shape, a, b, divisor) }
