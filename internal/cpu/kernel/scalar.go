package kernel

import (
	"encoding/binary"
	"math"
	"unsafe"

	"github.com/braid-collectives/braid/wire"
)

// The only NaNs that Min and Max give.
const (
	quietNaN32 = 0x7fc00000
	quietNaN64 = 0x7ff8000000000000
)

type integer interface {
	int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64
}

type float interface{ float32 | float64 }

func newScalar() *Set { return newSet("scalar", nil, scalarTallies(), scalarCodecs()) }

func scalarRoutines() map[wire.Type]routines {
	return map[wire.Type]routines{
		wire.Int8:     intRoutines[int8](),
		wire.Int16:    intRoutines[int16](),
		wire.Int32:    intRoutines[int32](),
		wire.Int64:    intRoutines[int64](),
		wire.Uint8:    intRoutines[uint8](),
		wire.Uint16:   intRoutines[uint16](),
		wire.Uint32:   intRoutines[uint32](),
		wire.Uint64:   intRoutines[uint64](),
		wire.Float16:  halfFormat{FromFloat16, ToFloat16}.routines(),
		wire.BFloat16: halfFormat{FromBFloat16, ToBFloat16}.routines(),
		wire.Float32:  floatRoutines[float32](),
		wire.Float64:  floatRoutines[float64](),
	}
}

func intRoutines[T integer]() routines {
	return routines{merge: ops{sumInts[T], minInts[T], maxInts[T], prodInts[T]}}
}

func floatRoutines[T float]() routines {
	return routines{merge: ops{sumFloats[T], minFloats[T], maxFloats[T], prodFloats[T]}, avg: avgFloats[T]}
}

// Each op has a loop of its own, since a call for each element would cost more than the op.

func sumInts[T integer](dst, src []byte) {
	for i := 0; i < len(dst); i += sizeOf[T]() {
		putInt(dst[i:], getInt[T](dst[i:])+getInt[T](src[i:]))
	}
}

func minInts[T integer](dst, src []byte) {
	for i := 0; i < len(dst); i += sizeOf[T]() {
		putInt(dst[i:], min(getInt[T](dst[i:]), getInt[T](src[i:])))
	}
}

func maxInts[T integer](dst, src []byte) {
	for i := 0; i < len(dst); i += sizeOf[T]() {
		putInt(dst[i:], max(getInt[T](dst[i:]), getInt[T](src[i:])))
	}
}

func prodInts[T integer](dst, src []byte) {
	for i := 0; i < len(dst); i += sizeOf[T]() {
		putInt(dst[i:], getInt[T](dst[i:])*getInt[T](src[i:]))
	}
}

func sumFloats[T float](dst, src []byte) {
	for i := 0; i < len(dst); i += sizeOf[T]() {
		putFloat(dst[i:], getFloat[T](dst[i:])+getFloat[T](src[i:]))
	}
}

func minFloats[T float](dst, src []byte) {
	for i := 0; i < len(dst); i += sizeOf[T]() {
		putFloat(dst[i:], canonical(min(getFloat[T](dst[i:]), getFloat[T](src[i:]))))
	}
}

func maxFloats[T float](dst, src []byte) {
	for i := 0; i < len(dst); i += sizeOf[T]() {
		putFloat(dst[i:], canonical(max(getFloat[T](dst[i:]), getFloat[T](src[i:]))))
	}
}

func prodFloats[T float](dst, src []byte) {
	for i := 0; i < len(dst); i += sizeOf[T]() {
		putFloat(dst[i:], getFloat[T](dst[i:])*getFloat[T](src[i:]))
	}
}

func avgFloats[T float](raw, wide []byte, ranks int) {
	for i := 0; i < len(raw); i += sizeOf[T]() {
		putFloat(raw[i:], getFloat[T](wide[i:])/T(ranks))
	}
}

// canonical replaces any NaN with one fixed NaN. The built-in min and max already propagate NaN and
// order -0 below +0, but leave the NaN's bits to the machine.
func canonical[T float](x T) T {
	switch {
	case !math.IsNaN(float64(x)):
		return x
	case unsafe.Sizeof(x) == 4:
		return T(math.Float32frombits(quietNaN32))
	default:
		return T(math.Float64frombits(quietNaN64))
	}
}

func sizeOf[T integer | float]() int { return int(unsafe.Sizeof(T(0))) }

func getInt[T integer](b []byte) T {
	switch unsafe.Sizeof(T(0)) {
	case 1:
		return T(b[0])
	case 2:
		return T(binary.LittleEndian.Uint16(b))
	case 4:
		return T(binary.LittleEndian.Uint32(b))
	default:
		return T(binary.LittleEndian.Uint64(b))
	}
}

func putInt[T integer](b []byte, x T) {
	switch unsafe.Sizeof(x) {
	case 1:
		b[0] = byte(x)
	case 2:
		binary.LittleEndian.PutUint16(b, uint16(x))
	case 4:
		binary.LittleEndian.PutUint32(b, uint32(x))
	default:
		binary.LittleEndian.PutUint64(b, uint64(x))
	}
}

func getFloat[T float](b []byte) T {
	if unsafe.Sizeof(T(0)) == 4 {
		return T(math.Float32frombits(binary.LittleEndian.Uint32(b)))
	}
	return T(math.Float64frombits(binary.LittleEndian.Uint64(b)))
}

func putFloat[T float](b []byte, x T) {
	if unsafe.Sizeof(x) == 4 {
		binary.LittleEndian.PutUint32(b, math.Float32bits(float32(x)))
		return
	}
	binary.LittleEndian.PutUint64(b, math.Float64bits(float64(x)))
}
