package nccl

import (
	"context"
	"unsafe"

	"github.com/braid-collectives/braid/client/allreduce"
	"github.com/braid-collectives/braid/internal/cpu/kernel"
	"github.com/braid-collectives/braid/wire"
)

// A Reduction is an ncclDataType_t and an ncclRedOp_t.
type Reduction struct{ Type, Op int }

type elementType struct {
	wire  wire.Type
	start func(g *allreduce.Group, op allreduce.Op, dst, src []byte) *allreduce.Request
}

// types are in NCCL's order, which goes on with two kinds of 8-bit float.
var types = []elementType{
	{wire.Int8, start[int8]}, {wire.Uint8, start[uint8]}, {wire.Int32, start[int32]}, {wire.Uint32, start[uint32]},
	{wire.Int64, start[int64]}, {wire.Uint64, start[uint64]}, {wire.Float16, start[allreduce.Float16]},
	{wire.Float32, start[float32]}, {wire.Float64, start[float64]}, {wire.BFloat16, start[allreduce.BFloat16]},
}

// ops are in NCCL's order.
var ops = []struct {
	wire wire.Op
	call allreduce.Op
}{{wire.Sum, allreduce.OpSum}, {wire.Prod, allreduce.OpProd}, {wire.Max, allreduce.OpMax}, {wire.Min, allreduce.OpMin}, {wire.Avg, allreduce.OpAvg}}

func start[T allreduce.Element](g *allreduce.Group, op allreduce.Op, dst, src []byte) *allreduce.Request {
	elements := func(b []byte) []T {
		return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(b))), uintptr(len(b))/unsafe.Sizeof(T(0)))
	}
	return allreduce.Start(context.Background(), g, op, elements(dst), elements(src))
}

// Supported reports whether Braid performs it, with this process's settings. NCCL does the others by itself.
func (r Reduction) Supported() bool { return r.supported(enabled("BRAID_REPRODUCIBLE")) }

func (r Reduction) supported(reproducible bool) bool {
	if r.Width() == 0 || r.Op < 0 || r.Op >= len(ops) {
		return false
	}
	t, op := types[r.Type].wire, ops[r.Op].wire
	return op.ValidFor(t) && (!reproducible || kernel.CanReproduce(t, op))
}

// Width is the bytes in an element, or 0 for a type that Braid lacks.
func (r Reduction) Width() int {
	if r.Type < 0 || r.Type >= len(types) {
		return 0
	}
	return types[r.Type].wire.Size()
}

func (r Reduction) check(reproducible bool, buffers ...[]byte) error {
	if !r.supported(reproducible) {
		return Refuse("op %d on type %d is not one that reduceSupport allows", r.Op, r.Type)
	}
	for _, b := range buffers {
		if len(b) > 0 && (uintptr(unsafe.Pointer(&b[0]))|uintptr(len(b)))%uintptr(r.Width()) != 0 {
			return Refuse("a buffer is not aligned for elements of %d bytes", r.Width())
		}
	}
	return nil
}

func (r Reduction) start(g *group, dst, src []byte) *allreduce.Request {
	return types[r.Type].start(g.Group, ops[r.Op].call, dst, src)
}
