package kernel

import "math"

// A halfFormat is a 16-bit float that is reduced as float32.
type halfFormat struct {
	from func(uint16) float32
	to   func(float32) uint16
}

func (h halfFormat) routines() routines {
	return routines{
		merge: floatRoutines[float32]().merge,
		avg:   h.avg,
		widen: h.widen,
		mergeRaw: ops{
			sum:  h.merging(func(a, b float32) float32 { return a + b }),
			min:  h.merging(func(a, b float32) float32 { return canonical(min(a, b)) }),
			max:  h.merging(func(a, b float32) float32 { return canonical(max(a, b)) }),
			prod: h.merging(func(a, b float32) float32 { return a * b }),
		},
		narrow: h.narrow,
	}
}

func (h halfFormat) widen(wide, raw []byte) {
	for i := 0; i < len(raw); i += 2 {
		putFloat(wide[2*i:], h.from(getInt[uint16](raw[i:])))
	}
}

func (h halfFormat) merging(op func(a, b float32) float32) loop {
	return func(wide, raw []byte) {
		for i := 0; i < len(raw); i += 2 {
			putFloat(wide[2*i:], op(getFloat[float32](wide[2*i:]), h.from(getInt[uint16](raw[i:]))))
		}
	}
}

func (h halfFormat) narrow(raw, wide []byte) {
	for i := 0; i < len(raw); i += 2 {
		putInt(raw[i:], h.to(getFloat[float32](wide[2*i:])))
	}
}

func (h halfFormat) avg(raw, wide []byte, ranks int) {
	for i := 0; i < len(raw); i += 2 {
		putInt(raw[i:], h.to(divideToOdd(getFloat[float32](wide[2*i:]), float32(ranks))))
	}
}

// divideToOdd returns sum/ranks if float32 holds that exactly, and otherwise whichever of its two
// neighbours has an odd last bit. A plain division could round onto a tie between two halves and
// then be rounded the wrong way; an odd float32 is never such a tie, so narrowing it gives what
// rounding the exact quotient would.
func divideToOdd(sum, ranks float32) float32 {
	q := sum / ranks
	// The product has at most 48 bits, so this is exact. It is NaN unless sum is finite.
	excess := math.Abs(float64(q)*float64(ranks)) - math.Abs(float64(sum))
	bits := math.Float32bits(q)
	switch {
	case excess > 0:
		return math.Float32frombits((bits - 1) | 1)
	case excess < 0:
		return math.Float32frombits(bits | 1)
	default:
		return q
	}
}
