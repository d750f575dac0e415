package main

import "fmt"

// As in package kernel.
const (
	levelBits  = 2
	levelMask  = 1<<levelBits - 1
	headroom   = 17
	nonFinite  = 63
	topLevel32 = 21
)

// A tally is a vector of tallies in a function's registers. The sums stay shifted past the level's bits,
// which are zero. Levels and exponents are small and not negative, so where 64-bit lanes lack an
// instruction, that of 32-bit lanes serves. Its methods overwrite a, t0, t1 and t2.
type tally struct {
	*function
	p     precision
	level vector
	sums  [3]vector // low, middle, high; consecutive, as VLD3 needs
}

func (f *function) tallies(p precision) (ours, theirs tally) {
	at := func(v vector) tally { return tally{f, p, v, [3]vector{v + 1, v + 2, v + 3}} }
	return at(firstTally), at(firstTally + 4)
}

func (t tally) binBits() int                    { return t.p.bits() - levelBits - headroom }
func (t tally) number(x int) vector             { return t.every(t.p.shape, uint64(x)) }
func (t tally) pattern(x uint64) vector         { return t.every(t.p.shape, x) }
func (t tally) apply(op opcode, d, n, m vector) { t.do(op, t.p.shape, d, n, m) }

func (t tally) list() string {
	return fmt.Sprintf("[%s, %s, %s]", t.p.inGo(t.sums[0]), t.p.inGo(t.sums[1]), t.p.inGo(t.sums[2]))
}

// read follows kernel.getTally.
func (t tally) read(base string) {
	t.line("VLD3 (%s), %s", base, t.list())
	t.logic(and, t.level, t.sums[2], t.number(levelMask))
	for _, sum := range []vector{t.sums[1], t.sums[0]} {
		t.shl(t.p.shape, t.level, t.level, levelBits)
		t.logic(bit, t.level, sum, t.number(levelMask))
	}
	for _, sum := range t.sums {
		t.logic(bic, sum, sum, t.number(levelMask))
	}
}

// write follows kernel.putTally, and spoils t.
func (t tally) write(base string) {
	for i, sum := range t.sums {
		if i > 0 {
			t.ushr(t.p.shape, t.level, t.level, levelBits)
		}
		t.logic(bit, sum, t.level, t.number(levelMask))
	}
	t.line("VST3 %s, (%s)", t.list(), base)
}

// include follows kernel.addTally, and spoils u and b.
func (t tally) include(u tally) {
	t.do(umax, s4, b, t.level, u.level)
	t.raise(b)
	u.raise(b)
	t.logic(orr, t.level, b, b)
	for i, sum := range t.sums {
		t.apply(add, sum, sum, u.sums[i])
	}
}

// raise follows kernel's tally.raised. It changes only the sums.
func (t tally) raise(level vector) {
	by := []vector{t0, t1, t2}
	t.apply(sub, a, level, t.level)
	for steps, mask := range by {
		t.apply(cmeq, mask, a, t.number(steps))
	}
	for i, sum := range t.sums {
		t.logic(and, sum, sum, by[0])
		for j := i + 1; j < len(t.sums); j++ {
			t.logic(bit, sum, t.sums[j], by[j-i])
		}
	}
}

// split follows kernel.split.
func (t tally) split(x vector) {
	significand, shift, special := t0, t1, t2
	t.logic(bic, significand, x, t.pattern(t.p.sign()))
	t.ushr(t.p.shape, shift, significand, t.p.fraction)
	t.apply(cmeq, special, shift, t.pattern(t.p.infinity()>>t.p.fraction))
	// The significand is the magnitude less all but 1 of its exponent field, which is taken as 1 in a subnormal.
	t.do(umax, s4, shift, shift, t.number(1))
	t.apply(sub, shift, shift, t.number(1))
	t.shl(t.p.shape, a, shift, t.p.fraction)
	t.apply(sub, significand, significand, a)

	t.apply(add, t.level, shift, t.number(t.p.fraction))
	t.do(sqdmulh, s4, t.level, t.level, t.number(1<<31/t.binBits()+1)) // divides by binBits
	t.apply(add, shift, shift, t.number(2*t.binBits()+levelBits))
	t.do(mls, s4, shift, t.level, t.number(t.binBits()))
	t.cut(x, significand, shift, special)

	t.apply(cmeq, a, x, t.pattern(t.p.sign()))
	t.apply(add, t.level, t.level, a) // -0 is a level below +0
	t.countNonFinite(x, special)
}

// cut sets the sums to the digits of significand << shift, with the sign of x, or to zero where skip is set.
func (t tally) cut(x, significand, shift, skip vector) {
	t.logic(bic, significand, significand, skip)
	t.apply(cmgt, a, t.number(0), x)
	for i, sum := range t.sums {
		if i > 0 {
			t.apply(sub, shift, shift, t.number(t.binBits()))
		}
		t.apply(ushl, sum, significand, shift)
		t.logic(and, sum, sum, t.pattern((1<<t.binBits()-1)<<levelBits))
		t.logic(eor, sum, sum, a)
		t.apply(sub, sum, sum, a)
	}
}

// countNonFinite counts x, where mask is set, in low unless it is -Inf, and in middle unless it is +Inf.
func (t tally) countNonFinite(x, mask vector) {
	t.logic(bit, t.level, t.number(nonFinite), mask)
	for i, other := range []uint64{t.p.sign() | t.p.infinity(), t.p.infinity()} {
		t.apply(cmeq, a, x, t.pattern(other))
		t.logic(bic, a, mask, a)
		t.logic(bit, t.sums[i], t.number(1<<levelBits), a)
	}
}

// round follows kernel.round32, and leaves its result in b. It is for float32 only.
func (t tally) round() {
	// The exponent field of the float64 that is the unit of low, as it stands shifted.
	unit := t2
	t.apply(mul, unit, t.level, t.number(t.binBits()))
	t.apply(add, unit, unit, t.number(1023-149-2*t.binBits()-levelBits))
	for _, pair := range []shape{s2, s4} {
		t.sshll(pair, t0, t.sums[0], 0)
		for i := 1; i < len(t.sums); i++ {
			t.sshll(pair, t1, t.sums[i], i*t.binBits())
			t.do(add, d2, t0, t0, t1)
		}
		t.scvtf(d2, t0, t0)
		t.sshll(pair, t1, unit, 0)
		t.shl(d2, t1, t1, float64s.fraction)
		t.do(fmul, d2, t0, t0, t1)
		t.do(fdiv, d2, t0, t0, divisor)
		t.fcvtn(pair, b, t0)
	}
	t.special()
}

// special follows kernel's tally.special, and changes b only at the levels that that is for.
func (t tally) special() {
	zero, sign := t.number(0), t.pattern(t.p.sign())
	t.apply(cmeq, t0, t.level, zero)
	t.logic(bit, b, sign, t0)
	t.apply(cmeq, t0, t.sums[0], zero)
	t.apply(cmeq, t1, t.sums[1], zero)
	t.logic(eor, t1, t1, t0)
	t.logic(and, a, t0, sign)
	t.logic(orr, a, a, t.pattern(t.p.infinity()))
	t.logic(bif, a, t.pattern(t.p.infinity()|t.p.quiet()), t1)
	t.apply(cmgt, t0, t.level, t.number(topLevel32))
	t.logic(bit, b, a, t0)
}
