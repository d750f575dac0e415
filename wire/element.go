package wire

import "fmt"

// Type is the type of a tensor's elements. Elements travel little-endian.
type Type uint8

// The element types. A new one goes last, with a row in the table below. Packets, switches and ranks need no more.
// Its arithmetic goes in internal/cpu/kernel (scalar.go, and for a float reproducible.go), and its Go type in
// client/allreduce/element.go.
const (
	Int8 Type = iota + 1
	Int16
	Int32
	Int64
	Uint8
	Uint16
	Uint32
	Uint64
	Float16
	BFloat16
	Float32
	Float64

	// LastType is the highest of them, for sizing tables.
	LastType Type = iota
)

// typeCodes is how many a signature has room for, 0 included.
const typeCodes = 1 << 4

// types is all that the protocol knows of an element type.
var types = [typeCodes]struct {
	name   string
	size   int // bytes
	growth int // how many times as long an element is while it is being reduced
	float  bool
}{
	Int8:     {"int8", 1, 1, false},
	Int16:    {"int16", 2, 1, false},
	Int32:    {"int32", 4, 1, false},
	Int64:    {"int64", 8, 1, false},
	Uint8:    {"uint8", 1, 1, false},
	Uint16:   {"uint16", 2, 1, false},
	Uint32:   {"uint32", 4, 1, false},
	Uint64:   {"uint64", 8, 1, false},
	Float16:  {"float16", 2, 2, true},
	BFloat16: {"bfloat16", 2, 2, true},
	Float32:  {"float32", 4, 1, true},
	Float64:  {"float64", 8, 1, true},
}

// Valid reports whether t is one of the element types.
func (t Type) Valid() bool { return t >= Int8 && t <= LastType }

// Float reports whether t is a floating-point type.
func (t Type) Float() bool { return t.Valid() && types[t].float }

// Size is the number of bytes in one element of a valid type.
func (t Type) Size() int { return types[t].size }

// WideSize is the number of bytes that one element takes while it is being reduced.
// Float16 and BFloat16 are reduced as float32; every other type as itself.
func (t Type) WideSize() int { return types[t].size * types[t].growth }

// exactWords is how many words of the wide type a float takes in a reproducible sum.
const exactWords = 3

// ExactSize is the number of bytes that one element takes in a partial of a reproducible Sum or Avg:
// three words of the wide type for floats, and Size for integers. It is always a multiple of Size.
func (t Type) ExactSize() int {
	if t.Float() {
		return exactWords * t.WideSize()
	}
	return t.Size()
}

func (t Type) String() string {
	if !t.Valid() {
		return fmt.Sprintf("type(%d)", uint8(t))
	}
	return types[t].name
}

// Op is the way in which a reduction combines elements.
type Op uint8

// The reductions. Avg is Sum until the leader divides, and exists for floats only. Those from BitAnd on exist for integers
// only. And, Or and Xor are logical: they take any value but 0 for true, and give 0 or 1.
const (
	Sum Op = iota + 1
	Avg
	Min
	Max
	Prod
	BitAnd
	BitOr
	BitXor
	And
	Or
	Xor

	// LastOp is the highest of them, for sizing tables.
	LastOp Op = iota
)

// ValidFor reports whether o is defined on elements of type t.
func (o Op) ValidFor(t Type) bool {
	if t.Float() {
		return o >= Sum && o <= Prod
	}
	return o >= Sum && o <= LastOp && o != Avg && t.Valid()
}

// NeedsExact reports whether a reproducible o on t has partials of ExactSize. If not, its plain
// partials, of WideSize, are reproducible already.
func (o Op) NeedsExact(t Type) bool { return t.Float() && (o == Sum || o == Avg) }

func (o Op) String() string {
	if o < Sum || o > LastOp {
		return fmt.Sprintf("op(%d)", uint8(o))
	}
	return [...]string{"Sum", "Avg", "Min", "Max", "Prod", "BitAnd", "BitOr", "BitXor", "And", "Or", "Xor"}[o-Sum]
}
