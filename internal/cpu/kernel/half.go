package kernel

import "math"

const (
	sign32 = 1 << 31
	inf32  = 0x7f800000

	sign16      = 1 << 15
	inf16       = 0x7c00
	quietNaN16  = 0x7e00
	fraction16  = 0x03ff
	quietBitB16 = 0x0040

	extraBits = 23 - 10          // of fraction, that float32 has over float16
	rebias    = (127 - 15) << 23 // the difference of their exponent biases, in float32's position
)

// FromFloat16 returns the value of an IEEE 754 binary16, which float32 holds exactly.
// A NaN keeps its sign and payload and becomes quiet, as with F16C.
func FromFloat16(h uint16) float32 {
	sign, abs := uint32(h&sign16)<<16, uint32(h&^sign16)
	switch {
	case abs > inf16:
		abs = quietNaN32 | abs<<extraBits
	case abs == inf16:
		abs = inf32
	case abs > fraction16:
		abs = abs<<extraBits + rebias
	default:
		abs = math.Float32bits(float32(abs) * 0x1p-24)
	}
	return math.Float32frombits(sign | abs)
}

// ToFloat16 rounds f to the nearest IEEE 754 binary16, ties to even; from 65520 up that is infinity.
// A NaN keeps its sign and the top of its payload and becomes quiet, as with F16C.
func ToFloat16(f float32) uint16 {
	bits := math.Float32bits(f)
	sign, abs := uint16(bits>>16)&sign16, bits&^sign32
	switch magnitude := math.Float32frombits(abs); {
	case abs > inf32:
		return sign | quietNaN16 | uint16(abs>>extraBits)&fraction16
	case magnitude >= 0x1p16:
		return sign | inf16
	case magnitude >= 0x1p-14:
		return sign | shiftToEven(abs-rebias, extraBits)
	default:
		// Above 0.5, float32 is spaced as float16's subnormals are, so the addition does the rounding.
		return sign | uint16(math.Float32bits(magnitude+0.5)-math.Float32bits(0.5))
	}
}

// FromBFloat16 returns the float32 whose upper half is h and whose lower half is zero.
func FromBFloat16(h uint16) float32 { return math.Float32frombits(uint32(h) << 16) }

// ToBFloat16 rounds f to the nearest bfloat16, ties to even, keeping subnormals.
// A NaN keeps its sign and the top of its payload and becomes quiet.
func ToBFloat16(f float32) uint16 {
	bits := math.Float32bits(f)
	if bits&^sign32 > inf32 {
		return uint16(bits>>16) | quietBitB16
	}
	return shiftToEven(bits, 16)
}

// shiftToEven drops n bits, rounding to nearest even. A carry out of the fraction rightly raises the
// exponent, up to infinity.
func shiftToEven(bits uint32, n uint) uint16 {
	return uint16((bits + 1<<(n-1) - 1 + bits>>n&1) >> n)
}
