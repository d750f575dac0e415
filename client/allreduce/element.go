package allreduce

import (
	"reflect"
	"strconv"
	"unsafe"

	"github.com/braid-collectives/braid/wire"
)

// Element is a type that tensors may have. Other types defined from uint16 are left out on purpose: they
// are usually half floats, which must not be summed as integers.
type Element interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint8 | uint16 | ~uint32 | ~uint64 | Float16 | BFloat16 | ~float32 | ~float64
}

// Op is the way in which a reduction combines elements.
//
// Integers wrap. Float16 and BFloat16 are reduced as float32, and rounded once. OpAvg divides once, and is
// refused for integers. OpMin and OpMax propagate NaN, and order -0 below +0. [Op.Coded] chooses a code for one call.
type Op uint8

// The reductions.
const (
	OpSum  = Op(wire.Sum)
	OpAvg  = Op(wire.Avg)
	OpMin  = Op(wire.Min)
	OpMax  = Op(wire.Max)
	OpProd = Op(wire.Prod)
)

// The reductions that are refused for floats. OpAnd, OpOr and OpXor are logical: they take any value but 0 for
// true, and give 0 or 1.
const (
	OpBitAnd = Op(wire.BitAnd)
	OpBitOr  = Op(wire.BitOr)
	OpBitXor = Op(wire.BitXor)
	OpAnd    = Op(wire.And)
	OpOr     = Op(wire.Or)
	OpXor    = Op(wire.Xor)
)

func (o Op) String() string {
	code, chosen := o.choice()
	if !chosen || o.reduction() < wire.Sum || o.reduction() > wire.LastOp {
		return wire.Op(o).String()
	}
	return o.reduction().String() + " coded as " + code.String()
}

var wireTypes = [...]wire.Type{
	reflect.Int:  wire.Int32 + strconv.IntSize/64,
	reflect.Int8: wire.Int8, reflect.Int16: wire.Int16, reflect.Int32: wire.Int32, reflect.Int64: wire.Int64,
	reflect.Uint8: wire.Uint8, reflect.Uint16: wire.Uint16, reflect.Uint32: wire.Uint32, reflect.Uint64: wire.Uint64,
	reflect.Float32: wire.Float32, reflect.Float64: wire.Float64,
}

func typeOf[T Element]() wire.Type {
	switch any((*T)(nil)).(type) {
	case *Float16:
		return wire.Float16
	case *BFloat16:
		return wire.BFloat16
	}
	return wireTypes[reflect.TypeFor[T]().Kind()]
}

func bytesOf[T Element](s []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s)*int(unsafe.Sizeof(T(0))))
}

func address(b []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(b))) }

func overlap(a, b []byte) bool {
	return max(address(a), address(b)) < min(address(a)+uintptr(len(a)), address(b)+uintptr(len(b)))
}

func startsAt(part, whole []byte, offset int) bool {
	return address(part) == address(whole)+uintptr(offset)
}
