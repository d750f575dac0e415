package main

import "fmt"

// integers emits the integer routines. Wrapping sums and products serve both signednesses.
func integers() {
	for _, s := range []shape{b16, h8, s4} {
		merge(fmt.Sprint("sumInt", s.bits()), s, single(add, s))
		merge(fmt.Sprint("prodInt", s.bits()), s, single(mul, s))
		merge(fmt.Sprint("minInt", s.bits()), s, single(smin, s))
		merge(fmt.Sprint("maxInt", s.bits()), s, single(smax, s))
		merge(fmt.Sprint("minUint", s.bits()), s, single(umin, s))
		merge(fmt.Sprint("maxUint", s.bits()), s, single(umax, s))
	}
	merge("sumInt64", d2, single(add, d2))
	merge("minInt64", d2, pick(cmgt, bit))
	merge("maxInt64", d2, pick(cmgt, bif))
	merge("minUint64", d2, pick(cmhi, bit))
	merge("maxUint64", d2, pick(cmhi, bif))
}

// pick stands in for the minimum and maximum that 64-bit lanes lack.
func pick(greater, insert opcode) step {
	return func(f *function) {
		f.do(greater, d2, t0, a, b)
		f.logic(insert, a, b, t0)
	}
}
