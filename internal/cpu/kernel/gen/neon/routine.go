package main

const unroll = 4

// A step emits the arithmetic for one vector.
type step func(*function)

// A routine is a function that applies a step to every element.
//
// After the whole vectors it takes half a vector, a quarter and so on down to one element, with the
// same arithmetic, so it touches no byte outside its slices. Each piece is loaded before it is stored,
// in ascending order, so a dst that is no wider than src may start at the same address.
type routine struct {
	name     string
	dst, src shape
	merges   bool // dst is an operand too
	divides  bool // src is to be divided by the parameter ranks
	step     step
}

func (r routine) emit() {
	f, lanes := &function{name: r.name}, r.dst.lanes
	if r.divides {
		f.loadDivisor(r.src)
	}
	f.repeat(unroll*lanes*r.dst.size, unroll*lanes*r.src.size, func() {
		for i := range unroll {
			r.piece(f, i*lanes, lanes)
		}
	})
	// Less than the loop's stride is left, so the bits of the count say which pieces there are.
	for count := unroll * lanes / 2; count > 0; count /= 2 {
		f.once(count*r.dst.size, count*r.src.size, func() {
			for first := 0; first < count; first += lanes {
				r.piece(f, first, min(count, lanes))
			}
		})
	}
	f.end()
}

func (r routine) piece(f *function, first, count int) {
	if r.merges {
		f.load(dst, first*r.dst.size, a, count*r.dst.size)
	}
	f.load(src, first*r.src.size, b, count*r.src.size)
	r.step(f)
	f.store(a, dst, first*r.dst.size, count*r.dst.size)
}

// merge emits a routine that combines two slices of one type.
func merge(name string, s shape, combine step) {
	routine{name: name, dst: s, src: s, merges: true, step: combine}.emit()
}

// single is the step of an op that takes one instruction.
func single(op opcode, s shape) step {
	return func(f *function) { f.do(op, s, a, a, b) }
}
