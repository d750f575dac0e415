package main

import (
	"encoding/binary"
	"fmt"

	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

const (
	ymmBytes = 32
	unroll   = 4
)

// Vector registers are assigned by hand. The tails write an XMM register and read it as YMM, relying
// on the zeroed upper half, which avo's allocator would take for a value live since entry.
var (
	a, b       = reg.Y0, reg.Y1 // the elements of dst and src; the result is left in a
	t0, t1, t2 = reg.Y2, reg.Y3, reg.Y4
	divisor    = reg.Y5
	constants  = []reg.VecPhysical{reg.Y8, reg.Y9, reg.Y10, reg.Y11, reg.Y12, reg.Y13, reg.Y14}
)

type instruction func(...operand.Op)

// A step emits the arithmetic for one vector.
type step func()

// A recipe emits what a step needs done once, before the loop, and returns the step.
type recipe func(*function) step

// A function is an assembly function being written. Its pointers advance through the slices, and left
// counts the bytes of dst that remain.
type function struct {
	dst, src, left reg.Register
	free           []reg.VecPhysical
}

func begin(name, signature string) *function { return beginCounting("dst", name, signature) }

// beginCounting is begin with a choice of the slice whose bytes left counts.
func beginCounting(counted, name, signature string) *function {
	asm.TEXT(name, asm.NOSPLIT, signature)
	asm.Pragma("noescape")
	return &function{
		dst:  asm.Load(asm.Param("dst").Base(), asm.GP64()),
		src:  asm.Load(asm.Param("src").Base(), asm.GP64()),
		left: asm.Load(asm.Param(counted).Len(), asm.GP64()),
		free: constants,
	}
}

func (f *function) dstAt(offset int) operand.Mem { return operand.Mem{Base: f.dst, Disp: offset} }
func (f *function) srcAt(offset int) operand.Mem { return operand.Mem{Base: f.src, Disp: offset} }

// splat64 returns a register that holds x in every 64-bit lane from here on.
func (f *function) splat64(x uint64) reg.VecPhysical {
	v, r := f.free[0], asm.GP64()
	f.free = f.free[1:]
	asm.MOVQ(operand.U64(x), r)
	asm.VMOVQ(r, v.AsX())
	asm.VPBROADCASTQ(v.AsX(), v)
	return v
}

func (f *function) splat32(x uint32) reg.VecPhysical { return f.splat64(uint64(x)<<32 | uint64(x)) }

// list32 returns a register that holds the given numbers in its 32-bit lanes from here on.
func (f *function) list32(lanes [8]byte) reg.VecPhysical {
	v := f.splat64(binary.LittleEndian.Uint64(lanes[:]))
	asm.VPMOVZXBD(v.AsX(), v)
	return v
}

// shuffle returns a register that holds the given bytes in each half from here on, for VPSHUFB.
func (f *function) shuffle(from [16]byte) reg.VecPhysical {
	v, r := f.splat64(binary.LittleEndian.Uint64(from[:])), asm.GP64()
	asm.MOVQ(operand.U64(binary.LittleEndian.Uint64(from[8:])), r)
	asm.VPINSRQ(operand.U8(1), r, v.AsX(), v.AsX())
	asm.VINSERTI128(operand.U8(1), v.AsX(), v, v)
	return v
}

func (f *function) advance(dstBytes, srcBytes int) {
	asm.ADDQ(operand.U32(dstBytes), f.dst)
	asm.ADDQ(operand.U32(srcBytes), f.src)
}

// repeat emits body in a loop that runs while dstBytes remain. The count is biased inside the loop,
// so that one subtraction both steps and tests it.
func (f *function) repeat(dstBytes, srcBytes int, body func()) {
	top, end := fmt.Sprintf("loop%d", dstBytes), fmt.Sprintf("after%d", dstBytes)
	asm.SUBQ(operand.U32(dstBytes), f.left)
	asm.JB(operand.LabelRef(end))
	asm.Label(top)
	body()
	f.advance(dstBytes, srcBytes)
	asm.SUBQ(operand.U32(dstBytes), f.left)
	asm.JAE(operand.LabelRef(top))
	asm.Label(end)
	asm.ADDQ(operand.U32(dstBytes), f.left)
	asm.JZ(operand.LabelRef("done"))
}

// once emits body to run if the bit dstBytes is set in the count.
func (f *function) once(dstBytes, srcBytes int, body func()) {
	end := fmt.Sprintf("after%d", dstBytes)
	asm.TESTQ(operand.U32(dstBytes), f.left)
	asm.JZ(operand.LabelRef(end))
	body()
	f.advance(dstBytes, srcBytes)
	asm.Label(end)
}

func (f *function) end() {
	asm.Label("done")
	asm.VZEROUPPER()
	asm.RET()
}

// A routine is an AVX2 function that applies a recipe to every element.
//
// After the whole vectors it takes half a vector, a quarter and so on down to one element, with the
// same arithmetic. So it touches no byte outside its slices, and a tail gets the bits that a whole
// vector would. Each piece is loaded before it is stored, in ascending order, so a dst that is no
// wider than src may start at the same address.
type routine struct {
	name             string
	dstSize, srcSize int  // bytes in an element
	merges           bool // dst is an operand too
	divides          bool // there is a parameter ranks
	recipe           recipe
}

func (r routine) emit() {
	signature := "func(dst, src []byte)"
	if r.divides {
		signature = "func(dst, src []byte, ranks int)"
	}
	f := begin(r.name+"AVX2", signature)
	compute := r.recipe(f)
	piece := func(first, count int) {
		if r.merges {
			load(f.dstAt(first*r.dstSize), a, count*r.dstSize)
		}
		load(f.srcAt(first*r.srcSize), b, count*r.srcSize)
		compute()
		store(a, f.dstAt(first*r.dstSize), count*r.dstSize)
	}
	lanes := ymmBytes / max(r.dstSize, r.srcSize)
	f.repeat(unroll*lanes*r.dstSize, unroll*lanes*r.srcSize, func() {
		for i := range unroll {
			piece(i*lanes, lanes)
		}
	})
	f.repeat(lanes*r.dstSize, lanes*r.srcSize, func() { piece(0, lanes) })
	for count := lanes / 2; count > 0; count /= 2 {
		f.once(count*r.dstSize, count*r.srcSize, func() { piece(0, count) })
	}
	f.end()
}

// merge emits a routine that combines two slices of one type.
func merge(name string, size int, r recipe) {
	routine{name: name, dstSize: size, srcSize: size, merges: true, recipe: r}.emit()
}

// single is the recipe of an op that takes one instruction.
func single(op instruction) recipe {
	return func(*function) step { return func() { op(b, a, a) } }
}

// load fills the low bytes of v and zeroes the rest.
func load(from operand.Mem, v reg.VecPhysical, bytes int) {
	x := v.AsX()
	switch bytes {
	case 32:
		asm.VMOVDQU(from, v)
	case 16:
		asm.VMOVDQU(from, x)
	case 8:
		asm.VMOVQ(from, x)
	case 4:
		asm.VMOVD(from, x)
	case 2:
		asm.VPXOR(x, x, x)
		asm.VPINSRW(operand.U8(0), from, x, x)
	case 1:
		asm.VPXOR(x, x, x)
		asm.VPINSRB(operand.U8(0), from, x, x)
	}
}

func store(v reg.VecPhysical, to operand.Mem, bytes int) {
	x := v.AsX()
	switch bytes {
	case 32:
		asm.VMOVDQU(v, to)
	case 16:
		asm.VMOVDQU(x, to)
	case 8:
		asm.VMOVQ(x, to)
	case 4:
		asm.VMOVD(x, to)
	case 2:
		asm.VPEXTRW(operand.U8(0), x, to)
	case 1:
		asm.VPEXTRB(operand.U8(0), x, to)
	}
}
