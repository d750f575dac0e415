package main

import (
	"math"

	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// As in package kernel.
const (
	groupBytes    = 4 * 64
	scaleBytes    = 2
	scaleBias     = 256
	leastOrdinary = (scaleBias - 100) << 6
	mostOrdinary  = (scaleBias + 100) << 6
)

// An ordinary scale is the top of a float32, with another bias.
const (
	scaleShift  = 23 - 6
	scaleRebias = (scaleBias - 127) << 6
)

// inOrder makes VPERMQ undo the interleaving of one pack.
const inOrder operand.U8 = 0b11_01_10_00

// factor takes a group's values to fixed point, or its levels to values.
var factor = reg.Y6

// codecs emits the loops of the codes. Decoding and adding bf16 are among the halves' routines.
func codecs() {
	encodeBF16()
	encodeFloat24()
	decodeFloat24("decode", nil)
	decodeFloat24("add", asm.VADDPS)
	decodeFloat24("subtract", asm.VSUBPS)
	subtract := half{widen: widenBFloat16}.merging(single(asm.VSUBPS))
	routine{name: "subtractBF16", dstSize: 4, srcSize: 2, merges: true, recipe: subtract}.emit()
	for _, q := range []quantiser{{"Int8", 127, 64, packInt8, unpackInt8}, {"Int4", 7, 32, packInt4, unpackInt4}} {
		q.encode()
		q.decode("decode", nil)
		q.decode("add", asm.VADDPS)
		q.decode("subtract", asm.VSUBPS)
	}
}

// whileWhole emits the loop and the end of a function that returns left, which counts bytes of float32. The body may
// jump to next, or to done if it has written nothing.
func (f *function) whileWhole(dstBytes, srcBytes int, body func()) {
	valueBytes := operand.U32(max(dstBytes, srcBytes))
	asm.Label("loop")
	asm.CMPQ(f.left, valueBytes)
	asm.JB(operand.LabelRef("done"))
	body()
	asm.Label("next")
	f.advance(dstBytes, srcBytes)
	asm.SUBQ(valueBytes, f.left)
	asm.JMP(operand.LabelRef("loop"))
	asm.Label("done")
	asm.Store(f.left, asm.ReturnIndex(0))
	asm.VZEROUPPER()
	asm.RET()
}

// A dither is the kernel.Dither of the next vector of values, lane by lane, and what one vector adds to it.
type dither struct{ next, stride reg.VecPhysical }

func beginEncoder(name string) (*function, dither) {
	f := beginCounting("src", "encode"+name+"AVX2", "func(dst, src []byte, start, step uint32) (left int)")
	d := dither{next: f.list32([8]byte{0, 1, 2, 3, 4, 5, 6, 7}), stride: reg.Y7}
	broadcast32(asm.Load(asm.Param("start"), asm.GP32()), a)
	broadcast32(asm.Load(asm.Param("step"), asm.GP32()), b)
	asm.VPMULLD(b, d.next, d.next)
	asm.VPADDD(a, d.next, d.next)
	asm.VPSLLD(operand.U8(3), b, d.stride)
	return f, d
}

func broadcast32(from reg.Register, to reg.VecPhysical) {
	asm.VMOVD(from, to.AsX())
	asm.VPBROADCASTD(to.AsX(), to)
}

// take moves d past one vector, whose dithers of so many bits it leaves in to.
func (d dither) take(to reg.VecPhysical, bits int) {
	asm.VPSRLD(operand.U8(32-bits), d.next, to)
	asm.VPADDD(d.stride, d.next, d.next)
}

func (d dither) skipGroup() {
	asm.VPSLLD(operand.U8(3), d.stride, t0)
	asm.VPADDD(t0, d.next, d.next)
}

// roundFloat follows kernel.roundFloat. It returns what rounds vector i of src into v.
func (f *function) roundFloat(d dither, cut int) func(i int, v reg.VecPhysical) {
	magnitude, largest, quiet := f.splat32(math.MaxInt32), f.splat32(0x7f7fffff), f.splat32(0x00400000)
	return func(i int, v reg.VecPhysical) {
		asm.VMOVDQU(f.srcAt(i*ymmBytes), t0)
		asm.VPAND(magnitude, t0, t1)
		d.take(v, cut)
		asm.VPADDD(t1, v, v)
		asm.VPMINUD(largest, v, v)
		asm.VPMAXUD(t1, v, v) // restores an infinity or a NaN
		asm.VPXOR(t0, t1, t1)
		asm.VPOR(t1, v, v)
		asm.VCMPPS(unordered, t0, t0, t0)
		asm.VPAND(quiet, t0, t0)
		asm.VPOR(t0, v, v)
	}
}

// encodeBF16 follows kernel.encodeBF16.
func encodeBF16() {
	f, d := beginEncoder("BF16")
	round := f.roundFloat(d, 16)
	f.whileWhole(ymmBytes, 2*ymmBytes, func() {
		for i, v := range []reg.VecPhysical{a, b} {
			round(i, v)
			asm.VPSRLD(operand.U8(16), v, v)
		}
		asm.VPACKUSDW(b, a, a)
		asm.VPERMQ(inOrder, a, a)
		asm.VMOVDQU(a, f.dstAt(0))
	})
}

// float24Bytes is what one vector of values takes as float24.
const float24Bytes = ymmBytes / 4 * 3

// encodeFloat24 follows kernel.encodeFloat24.
func encodeFloat24() {
	f, d := beginEncoder("Float24")
	round := f.roundFloat(d, 8)
	upper := f.shuffle([16]byte{1, 2, 3, 5, 6, 7, 9, 10, 11, 13, 14, 15})
	together := f.list32([8]byte{0, 1, 2, 4, 5, 6})
	f.whileWhole(float24Bytes, ymmBytes, func() {
		round(0, a)
		asm.VPSHUFB(upper, a, a)
		asm.VPERMD(a, together, a)
		asm.VEXTRACTI128(operand.U8(1), a, b.AsX())
		store(a, f.dstAt(0), 16)
		store(b, f.dstAt(16), 8)
	})
}

// decodeFloat24 follows kernel.eachFloat24. With no combine it overwrites dst.
func decodeFloat24(name string, combine instruction) {
	const zero = 0x80
	f := begin(name+"Float24AVX2", "func(dst, src []byte) (left int)")
	apart := f.list32([8]byte{0, 1, 2, 0, 3, 6, 7, 0}) // of two loads that overlap by 8 bytes
	upper := f.shuffle([16]byte{zero, 0, 1, 2, zero, 3, 4, 5, zero, 6, 7, 8, zero, 9, 10, 11})
	f.whileWhole(ymmBytes, float24Bytes, func() {
		load(f.srcAt(0), b, 16)
		asm.VINSERTI128(operand.U8(1), f.srcAt(8), b, b)
		asm.VPERMD(b, apart, b)
		asm.VPSHUFB(upper, b, b)
		if combine != nil {
			asm.VMOVDQU(f.dstAt(0), a)
			combine(b, a, b)
		}
		asm.VMOVDQU(b, f.dstAt(0))
	})
}

// A quantiser is an integer code.
type quantiser struct {
	name       string
	top        float32
	levelBytes int // in a group

	// pack returns a step that stores the levels of a group. Each half of them comes from levels, as bytes.
	pack func(f *function, levels func(half int, to reg.VecPhysical)) step
	// unpack returns what loads the levels of a group's vector i into b.
	unpack func(f *function) func(i int)
}

// encode follows kernel.quantiser.encode.
func (q quantiser) encode() {
	f, d := beginEncoder(q.name)
	magnitude, top := f.splat32(math.MaxInt32), f.splat32(math.Float32bits(q.top*(1<<16)))
	order := f.list32([8]byte{0, 4, 1, 5, 2, 6, 3, 7})
	pack := q.pack(f, func(half int, to reg.VecPhysical) {
		for i, v := range []reg.VecPhysical{to, t0, t1, t2} {
			asm.VMULPS(f.srcAt((4*half+i)*ymmBytes), factor, v)
			asm.VCVTPS2DQ(v, v)
			d.take(reg.Y5, 16)
			asm.VPADDD(reg.Y5, v, v)
			asm.VPSRAD(operand.U8(16), v, v)
		}
		asm.VPACKSSDW(t0, to, to)
		asm.VPACKSSDW(t2, t1, t1)
		asm.VPACKSSWB(t1, to, to)
		asm.VPERMD(to, order, to)
	})
	f.whileWhole(scaleBytes+q.levelBytes, groupBytes, func() {
		scale := f.largest(magnitude)
		asm.TESTL(scale, scale)
		asm.JNZ(operand.LabelRef("nonzero"))
		asm.MOVW(scale.As16(), f.dstAt(0))
		for at := 0; at < q.levelBytes; at += ymmBytes {
			asm.VMOVDQU(a, f.dstAt(scaleBytes+at))
		}
		d.skipGroup()
		asm.JMP(operand.LabelRef("next"))

		asm.Label("nonzero")
		asm.ADDL(operand.U32(1<<scaleShift-1), scale)
		asm.SHRL(operand.U8(scaleShift), scale)
		asm.ADDL(operand.U32(scaleRebias), scale)
		stopUnlessOrdinary(scale)
		asm.MOVW(scale.As16(), f.dstAt(0))
		toBound(scale)
		broadcast32(scale, factor)
		asm.VDIVPS(factor, top, factor)
		pack()
	})
}

// largest returns the bits of the largest magnitude in the group at src, and leaves them in every lane of a.
func (f *function) largest(magnitude reg.VecPhysical) reg.GPVirtual {
	asm.VPAND(f.srcAt(0), magnitude, a)
	for at := ymmBytes; at < groupBytes; at += ymmBytes {
		asm.VPAND(f.srcAt(at), magnitude, b)
		asm.VPMAXUD(b, a, a)
	}
	asm.VPERM2I128(operand.U8(1), a, a, b)
	asm.VPMAXUD(b, a, a)
	for _, swap := range []operand.U8{0b01_00_11_10, 0b10_11_00_01} {
		asm.VPSHUFD(swap, a, b)
		asm.VPMAXUD(b, a, a)
	}
	bits := asm.GP32()
	asm.VMOVD(a.AsX(), bits)
	return bits
}

func stopUnlessOrdinary(scale reg.GPVirtual) {
	above := asm.GP32()
	asm.LEAL(operand.Mem{Base: scale.As64(), Disp: -leastOrdinary}, above)
	asm.CMPL(above, operand.U32(mostOrdinary-leastOrdinary))
	asm.JA(operand.LabelRef("done"))
}

// toBound turns an ordinary scale into the bits of a float32.
func toBound(scale reg.GPVirtual) {
	asm.SUBL(operand.U32(scaleRebias), scale)
	asm.SHLL(operand.U8(scaleShift), scale)
}

// decode follows kernel.quantiser.each. With no combine it overwrites dst.
func (q quantiser) decode(name string, combine instruction) {
	f := begin(name+q.name+"AVX2", "func(dst, src []byte) (left int)")
	top, unpack := f.splat32(math.Float32bits(q.top)), q.unpack(f)
	f.whileWhole(groupBytes, scaleBytes+q.levelBytes, func() {
		scale := asm.GP32()
		asm.MOVWLZX(f.srcAt(0), scale)
		asm.TESTL(scale, scale)
		asm.JZ(operand.LabelRef("bounded"))
		stopUnlessOrdinary(scale)
		toBound(scale)
		asm.Label("bounded")
		broadcast32(scale, factor)
		asm.VDIVPS(top, factor, factor)
		for i := range groupBytes / ymmBytes {
			unpack(i)
			asm.VCVTDQ2PS(b, b)
			asm.VMULPS(factor, b, b)
			if combine != nil {
				asm.VMOVDQU(f.dstAt(i*ymmBytes), a)
				combine(b, a, b)
			}
			asm.VMOVDQU(b, f.dstAt(i*ymmBytes))
		}
	})
}

func packInt8(f *function, levels func(half int, to reg.VecPhysical)) step {
	return func() {
		for half := range 2 {
			levels(half, a)
			asm.VMOVDQU(a, f.dstAt(scaleBytes+half*ymmBytes))
		}
	}
}

func packInt4(f *function, levels func(half int, to reg.VecPhysical)) step {
	nibbles, weights := f.splat32(0x0f0f0f0f), f.splat32(0x10011001)
	return func() {
		for half, v := range []reg.VecPhysical{a, b} {
			levels(half, v)
			asm.VPAND(nibbles, v, v)
			asm.VPMADDUBSW(weights, v, v)
		}
		asm.VPACKUSWB(b, a, a)
		asm.VPERMQ(inOrder, a, a)
		asm.VMOVDQU(a, f.dstAt(scaleBytes))
	}
}

func unpackInt8(f *function) func(int) {
	return func(i int) { asm.VPMOVSXBD(f.srcAt(scaleBytes+8*i), b) }
}

func unpackInt4(f *function) func(int) {
	toTop := f.list32([8]byte{28, 24, 20, 16, 12, 8, 4, 0})
	return func(i int) {
		asm.VPBROADCASTD(f.srcAt(scaleBytes+4*i), b)
		asm.VPSLLVD(toTop, b, b)
		asm.VPSRAD(operand.U8(28), b, b)
	}
}
