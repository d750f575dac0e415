package kernel

import (
	"math"
	"math/bits"
)

// The levels of the largest finite values.
const (
	topLevel32 = 21
	topLevel64 = 46
)

// special returns the value of a tally whose level is 0 or above those of finite values.
func (t tally[W]) special() float64 {
	switch {
	case t.level == 0:
		return math.Copysign(0, -1)
	case t.middle == 0 && t.low != 0:
		return math.Inf(1)
	case t.low == 0 && t.middle != 0:
		return math.Inf(-1)
	}
	return math.NaN()
}

// round32 returns the bits of t's value over divisor. Up to 8,192 values, the two steps that may round
// in float64 do not change the outcome.
func round32(t tally[int32], divisor int) int32 {
	if t.level == 0 || t.level > topLevel32 {
		return int32(math.Float32bits(canonical(float32(t.special()))))
	}
	const width = 13
	sum := float64(int64(t.high)<<(2*width) + int64(t.middle)<<width + int64(t.low))
	unit := math.Float64frombits(uint64(1023-149+width*(t.level-2)) << 52)
	return int32(math.Float32bits(float32(sum * unit / float64(divisor))))
}

// round64 returns the bits of t's value over divisor, rounded once.
func round64(t tally[int64], divisor int) int64 {
	if t.level == 0 || t.level > topLevel64 {
		return int64(math.Float64bits(canonical(t.special())))
	}
	const width = 45
	sum := widened(t.high).shifted(width).plus(widened(t.middle)).shifted(width).plus(widened(t.low))
	if sum == (int192{}) {
		return 0
	}
	sign := uint64(int64(sum.hi) >> 63)
	sum = int192{sum.hi ^ sign, sum.mid ^ sign, sum.lo ^ sign}.plus(int192{lo: sign & 1})

	// From here the magnitude is hi × 2^position smallest subnormals, and a little more if rest is set.
	position := width*(int(t.level)-2) + 128
	for sum.hi == 0 {
		sum, position = int192{sum.mid, sum.lo, 0}, position-64
	}
	zeros := bits.LeadingZeros64(sum.hi)
	sum, position = sum.shifted(uint(zeros)), position-zeros
	hi, rest := sum.hi, sum.mid|sum.lo
	if divisor > 1 {
		// Scaling the dividend to just under the divisor leaves the quotient 63 or 64 bits.
		scale := uint(bits.Len(uint(divisor))) - 1
		hi, rest = bits.Div64(sum.hi>>(64-scale), sum.hi<<scale|sum.mid>>(64-scale), uint64(divisor))
		rest, position = rest|sum.mid<<scale|sum.lo, position-int(scale)
	}
	return int64(sign<<63 | nearest64(hi|min(rest, 1), position))
}

// nearest64 returns the bits of the float64 nearest to x × 2^position smallest subnormals. x has more
// than 54 bits, so that its last may stand for all that lie below.
func nearest64(x uint64, position int) uint64 {
	const infinity = 0x7ff << 52
	drop := max(bits.Len64(x)-53, -position)
	if drop > 64 {
		return 0
	}
	kept, dropped := x>>drop, x<<(64-drop)
	if dropped|kept&1 > 1<<63 {
		kept++
	}
	// The leading bit of a normal value adds one to the exponent field, as does a carry out of it.
	return min(uint64(position+drop)<<52+kept, infinity)
}

// An int192 is in two's complement.
type int192 struct{ hi, mid, lo uint64 }

func widened(x int64) int192 { return int192{uint64(x >> 63), uint64(x >> 63), uint64(x)} }

func (a int192) shifted(n uint) int192 {
	return int192{a.hi<<n | a.mid>>(64-n), a.mid<<n | a.lo>>(64-n), a.lo << n}
}

func (a int192) plus(b int192) int192 {
	lo, carry := bits.Add64(a.lo, b.lo, 0)
	mid, carry := bits.Add64(a.mid, b.mid, carry)
	return int192{a.hi + b.hi + carry, mid, lo}
}
