package kernel

import "unsafe"

// A tally is one element of a reproducible sum. docs/reproducible.md specifies it.
//
// The bit positions of a float type, from its smallest subnormal up, are cut into bins of fixed width.
// A value's digit in a bin is the bits that it has there, with its sign. A tally holds the sums of the
// digits in the highest bin that any of its values reaches, its level, and in the two bins below.
// Nothing is ever carried from bin to bin, so each sum is the same integer in any order, and a bin
// that drops out of the three takes nothing with it but its own digits.
//
// Its zero value, of level 0, is the sum of negative zeros, and changes nothing when merged.
type tally[W word] struct{ level, low, middle, high W }

// A word holds the bits of a float32 or a float64, or one of the three parts of its tally.
type word interface{ int32 | int64 }

const (
	// nonFinite is the level at which low counts positive infinities, middle negative ones, and both
	// count NaNs. It is more than two above any other, so finite values drop out.
	nonFinite = 63
	// levelBits of each stored word hold a part of the level; the rest hold a sum.
	levelBits = 2
	levelMask = 1<<levelBits - 1
	// headroom is the bits that a sum of 65,536 digits needs beyond a digit's, with the sign.
	headroom = 17
)

func wordBytes[W word]() int { return int(unsafe.Sizeof(W(0))) }

// binBits is 13 for float32 and 45 for float64.
func binBits[W word]() uint { return uint(8*unsafe.Sizeof(W(0)) - levelBits - headroom) }

func fractionBits[W word]() uint {
	if unsafe.Sizeof(W(0)) == 4 {
		return 23
	}
	return 52
}

// split returns the tally of one value, given as its bits. It is exact.
func split[W word](x W) tally[W] {
	width, fraction, top := binBits[W](), fractionBits[W](), uint(8*wordBytes[W]()-1)
	sign, abs := x>>top, uint64(x)&(1<<top-1)
	field, significand := uint(abs>>fraction), abs&(1<<fraction-1)
	switch {
	case field == 1<<(top-fraction)-1 && significand != 0:
		return tally[W]{level: nonFinite, low: 1, middle: 1}
	case field == 1<<(top-fraction)-1:
		return tally[W]{level: nonFinite, low: 1 + sign, middle: -sign}
	case abs == 0:
		return tally[W]{level: 1 + sign}
	case field == 0:
		field = 1
	default:
		significand |= 1 << fraction
	}
	level := (field + fraction - 1) / width
	shift := field - 1 + 2*width - level*width // of the significand, above the foot of the low bin
	mask := uint64(1)<<width - 1
	return tally[W]{
		level:  W(level),
		low:    W(significand<<shift&mask) ^ sign - sign,
		middle: W((significand<<(shift-width)|significand>>(width-shift))&mask) ^ sign - sign,
		high:   W(significand>>(2*width-shift)) ^ sign - sign,
	}
}

// raised returns t's sums as they stand so many levels higher. It has no branches, since the levels of real
// data differ too often to be predicted.
func (t tally[W]) raised(by W) (low, middle, high W) {
	step := W(1) << uint8(by) // at most 63
	by0, by1, by2 := -(step & 1), -(step >> 1 & 1), -(step >> 2 & 1)
	return t.low&by0 | t.middle&by1 | t.high&by2, t.middle&by0 | t.high&by1, t.high & by0
}

func getTally[W word](b []byte) tally[W] {
	size := wordBytes[W]()
	b = b[: 3*size : 3*size]
	low, middle, high := getInt[W](b), getInt[W](b[size:]), getInt[W](b[2*size:])
	level := low&levelMask | middle&levelMask<<levelBits | high&levelMask<<(2*levelBits)
	return tally[W]{level, low >> levelBits, middle >> levelBits, high >> levelBits}
}

func putTally[W word](b []byte, t tally[W]) {
	size := wordBytes[W]()
	b = b[: 3*size : 3*size]
	putInt(b, t.low<<levelBits|t.level&levelMask)
	putInt(b[size:], t.middle<<levelBits|t.level>>levelBits&levelMask)
	putInt(b[2*size:], t.high<<levelBits|t.level>>(2*levelBits))
}

// addTally merges t into the tally stored in b.
func addTally[W word](b []byte, t tally[W]) {
	u := getTally[W](b)
	level := max(t.level, u.level)
	t.low, t.middle, t.high = t.raised(level - t.level)
	u.low, u.middle, u.high = u.raised(level - u.level)
	putTally(b, tally[W]{level, t.low + u.low, t.middle + u.middle, t.high + u.high})
}
