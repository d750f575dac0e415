package kernel

import (
	"math"

	"github.com/braid-collectives/braid/wire"
)

func scalarCodecs() (all codecs) {
	all[wire.CodeBF16] = newCodec(wire.CodeBF16, encodeBF16, eachBF16)
	all[wire.CodeFloat24] = newCodec(wire.CodeFloat24, encodeFloat24, eachFloat24)
	for _, q := range [...]quantiser{{wire.CodeInt8, 127}, {wire.CodeInt4, 7}} {
		all[q.code] = newCodec(q.code, q.encode, q.each)
	}
	return all
}

// A decoder replaces each of values by its combination with what coded has in its place.
type decoder func(values, coded []byte, combine func(old, decoded float32) float32)

func newCodec(code wire.Code, encode func(coded, values []byte, d Dither), each decoder) Codec {
	by := func(combine func(old, decoded float32) float32) loop {
		return func(values, coded []byte) { each(values, coded, combine) }
	}
	return Codec{
		code: code, encode: encode,
		decode:   by(func(_, x float32) float32 { return x }),
		add:      by(func(old, x float32) float32 { return old + x }),
		subtract: by(func(old, x float32) float32 { return old - x }),
	}
}

// roundFloat returns a float32's bits, ready to have the lowest so many cut off.
func roundFloat(bits, dither uint32, cut int) uint32 {
	switch abs := bits &^ sign32; {
	case abs > inf32:
		return bits | quietNaN32
	case abs < inf32:
		return bits&sign32 | min(abs+dither>>(16-cut), inf32-1)
	}
	return bits
}

func encodeBF16(coded, values []byte, d Dither) {
	for i := range len(values) / 4 {
		putInt(coded[2*i:], uint16(roundFloat(getInt[uint32](values[4*i:]), d.at(i), 16)>>16))
	}
}

func eachBF16(values, coded []byte, combine func(old, decoded float32) float32) {
	for i := range len(values) / 4 {
		putFloat(values[4*i:], combine(getFloat[float32](values[4*i:]), FromBFloat16(getInt[uint16](coded[2*i:]))))
	}
}

func encodeFloat24(coded, values []byte, d Dither) {
	for i := range len(values) / 4 {
		bits := roundFloat(getInt[uint32](values[4*i:]), d.at(i), 8)
		coded[3*i] = byte(bits >> 8)
		putInt(coded[3*i+1:], uint16(bits>>16))
	}
}

func eachFloat24(values, coded []byte, combine func(old, decoded float32) float32) {
	for i := range len(values) / 4 {
		bits := uint32(coded[3*i])<<8 | uint32(getInt[uint16](coded[3*i+1:]))<<16
		putFloat(values[4*i:], combine(getFloat[float32](values[4*i:]), math.Float32frombits(bits)))
	}
}

// A scale begins each group of an integer code. Its lower 15 bits are a bound on the group's finite values: a float with
// 6 bits of fraction, and 9 of exponent so that float32's subnormals have one too. It is 0 if they are all zero.
type scale uint16

const (
	// hasSpecials marks a group with an infinity or a NaN. The outermost levels then stand for the infinities, the one
	// below them for NaN, and finite values have a level less on each side.
	hasSpecials scale = 1 << 15

	scaleBias = 256
	// Between these, a group with no specials is ordinary: float32 arithmetic on it neither overflows nor underflows.
	leastOrdinary, mostOrdinary scale = (scaleBias - 100) << 6, (scaleBias + 100) << 6

	scaleShift  = 52 - 6                  // from a float64's fraction to a scale's
	scaleRebias = (1023 - scaleBias) << 6 // likewise, of the exponent
)

func scaleOf(group []byte) (s scale) {
	var most uint32
	for i := 0; i < len(group); i += 4 {
		if abs := getInt[uint32](group[i:]) &^ sign32; abs < inf32 {
			most = max(most, abs)
		} else {
			s = hasSpecials
		}
	}
	if most == 0 {
		return s
	}
	return s | scale((math.Float64bits(widen(most))+1<<scaleShift-1)>>scaleShift-scaleRebias)
}

func (s scale) ordinary() bool { return s >= leastOrdinary && s <= mostOrdinary }

func (s scale) bound() float64 {
	if s&^hasSpecials == 0 {
		return 0
	}
	return math.Float64frombits((uint64(s&^hasSpecials) + scaleRebias) << scaleShift)
}

const (
	leastNormal32    = 1 << 23 // as bits
	leastSubnormal32 = 0x1p-149
)

// widen and narrow convert a finite float32's bits, by integers where it is subnormal: a C caller's thread may flush those.
func widen(bits uint32) float64 {
	if abs := bits &^ sign32; abs < leastNormal32 {
		return math.Copysign(float64(abs)*leastSubnormal32, float64(int32(bits)))
	}
	return float64(math.Float32frombits(bits))
}

func narrow(x float64) uint32 {
	sign := uint32(math.Float64bits(x)>>32) & sign32
	if steps := math.Abs(x) / leastSubnormal32; steps < leastNormal32 {
		return sign | uint32(math.RoundToEven(steps))
	}
	return sign | math.Float32bits(float32(min(math.Abs(x), math.MaxFloat32)))
}

// A quantiser is an integer code. After its scale a group has a level for each value, in two's complement, evenly spaced
// so that the top one is the bound. Of int4's two in a byte, the lower is the first.
type quantiser struct {
	code wire.Code
	top  int32
}

const groupBytes = 4 * wire.CodeGroup // of float32

// groups calls f for each group's values and its coded form.
func (q quantiser) groups(values, coded []byte, f func(first int, values, coded []byte)) {
	for first := 0; len(values) > 0; first += wire.CodeGroup {
		n := min(len(values), groupBytes)
		m := q.code.Len(n / 4)
		f(first, values[:n], coded[:m])
		values, coded = values[n:], coded[m:]
	}
}

func (q quantiser) encode(coded, values []byte, d Dither) {
	q.groups(values, coded, func(first int, values, coded []byte) {
		s := scaleOf(values)
		putInt(coded, uint16(s))
		clear(coded[2:])
		for i := range len(values) / 4 {
			q.put(coded[2:], i, q.level(s, getInt[uint32](values[4*i:]), d.at(first+i)))
		}
	})
}

// level rounds a value. It goes by way of a fixed-point number with 16 bits of fraction. That needs no clamp: the
// bound itself comes to at most half a unit over the top level, which is even.
func (q quantiser) level(s scale, bits, dither uint32) int32 {
	top := q.top - int32(s/hasSpecials)
	var fixed float64
	switch abs := bits &^ sign32; {
	case abs > inf32:
		return -q.top - 1
	case abs == inf32:
		return q.top * (1 - 2*int32(bits>>31))
	case abs == 0:
		return 0
	case s.ordinary():
		fixed = float64(math.Float32frombits(bits) * float32(float32(top<<16)/float32(s.bound())))
	default:
		fixed = widen(bits) * float64(float64(top<<16)/s.bound())
	}
	return (int32(math.RoundToEven(fixed)) + int32(dither)) >> 16
}

func (q quantiser) value(s scale, level int32) float32 {
	top := q.top - int32(s/hasSpecials)
	switch {
	case s.ordinary():
		return float32(float32(level) * float32(float32(s.bound())/float32(top)))
	case s >= hasSpecials && level < -q.top:
		return math.Float32frombits(quietNaN32)
	case s >= hasSpecials && (level == q.top || level == -q.top):
		return math.Float32frombits(uint32(level)&sign32 | inf32)
	}
	return math.Float32frombits(narrow(float64(level) * float64(s.bound()/float64(top))))
}

func (q quantiser) each(values, coded []byte, combine func(old, decoded float32) float32) {
	q.groups(values, coded, func(_ int, values, coded []byte) {
		s := scale(getInt[uint16](coded))
		for i := range len(values) / 4 {
			putFloat(values[4*i:], combine(getFloat[float32](values[4*i:]), q.value(s, q.get(coded[2:], i))))
		}
	})
}

func (q quantiser) put(levels []byte, i int, level int32) {
	if q.code == wire.CodeInt8 {
		levels[i] = byte(level)
	} else {
		levels[i/2] |= byte(level) & 15 << (i % 2 * 4)
	}
}

func (q quantiser) get(levels []byte, i int) int32 {
	if q.code == wire.CodeInt8 {
		return int32(int8(levels[i]))
	}
	return int32(int8(levels[i/2]<<(4-i%2*4)) >> 4)
}
