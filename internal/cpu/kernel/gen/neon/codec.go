package main

import (
	"fmt"
	"math"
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

// scale is that of the group in hand. levels points past it, where offsets are multiples of a vector.
const scale, levels = "R4", "R5"

// The codes take the registers of tallies.
const (
	factor vector = firstTally + iota // takes a group's values to fixed point, or its levels to values
	dither                            // the kernel.Dither of the next vector of values, lane by lane
	stride                            // what one vector adds to that
	t3
	t4
)

// quarterBytes is the values whose levels, as bytes, fill a vector.
const quarterBytes = groupBytes / 4

// codecs emits the loops of the codes. Decoding and adding bf16 are among the halves' routines.
func codecs() {
	encodeBF16()
	encodeFloat24()
	decodeFloat24("decode", nil)
	decodeFloat24("add", &fadd)
	decodeFloat24("subtract", &fsub)
	routine{name: "subtractBF16", dst: s4, src: h4, merges: true, step: bfloat16s.merging(single(fsub, s4))}.emit()
	for _, q := range []quantiser{{"Int8", 127, 64, packInt8, unpackInt8}, {"Int4", 7, 32, packInt4, unpackInt4}} {
		q.encode()
		q.decode("decode", nil)
		q.decode("add", &fadd)
		q.decode("subtract", &fsub)
	}
}

// whileWhole emits the loop and the end of a function that returns left, which counts bytes of float32. The body may
// jump to next, or to done if it has written nothing.
func (f *function) whileWhole(dstBytes, srcBytes int, body func()) {
	valueBytes := max(dstBytes, srcBytes)
	f.label("loop")
	f.line("CMP $%d, %s", valueBytes, left)
	f.line("BLO done")
	body()
	f.label("next")
	f.advance(dstBytes, srcBytes)
	f.line("SUB $%d, %s", valueBytes, left)
	f.line("B loop")
	f.label("done")
	f.line("MOVD %s, left+%d(FP)", left, sliceBytes+f.signature.bytes)
	f.signature.results = " (left int)"
	f.signature.bytes += 8
	f.end()
}

func beginEncoder(name string) *function {
	const start, step = "R4", "R5"
	f := &function{name: "encode" + name, signature: signature{parameters: ", start, step uint32", bytes: 8}}
	f.line("MOVD src_len+32(FP), %s", left)
	f.line("MOVWU start+48(FP), %s", start)
	f.line("MOVWU step+52(FP), %s", step)
	for lane := range s4.lanes {
		f.line("VMOV %s, V%d.S[%d]", start, dither, lane)
		f.line("ADDW %s, %s", step, start)
	}
	f.line("VDUP %s, %s", step, s4.inGo(stride))
	f.shl(s4, stride, stride, log2(s4.lanes))
	return f
}

// addDither adds the dithers of one vector to v, with so many bits each, and moves past them.
func (f *function) addDither(v vector, bits int) {
	f.usra(s4, v, dither, 32-bits)
	f.do(add, s4, dither, dither, stride)
}

// roundFloat follows kernel.roundFloat. It rounds vector i of src into v.
func (f *function) roundFloat(i int, v vector, cut int) {
	sign := f.every(s4, float32s.sign())
	f.load(src, i*vectorBytes, t0, vectorBytes)
	f.logic(bic, v, t0, sign)
	f.logic(bic, t1, t0, sign)
	f.addDither(v, cut)
	f.do(umin, s4, v, v, f.everyFloat32(math.MaxFloat32))
	f.do(umax, s4, v, v, t1) // restores an infinity or a NaN
	f.logic(bit, v, t0, sign)
	f.do(fcmeq, s4, t0, t0, t0)
	f.logic(bic, t0, f.every(s4, float32s.quiet()), t0)
	f.logic(orr, v, v, t0)
}

// encodeBF16 follows kernel.encodeBF16.
func encodeBF16() {
	f := beginEncoder("BF16")
	f.whileWhole(vectorBytes, 2*vectorBytes, func() {
		f.roundFloat(0, a, 16)
		f.roundFloat(1, b, 16)
		f.do(uzp2, h8, a, a, b)
		f.store(a, dst, 0, vectorBytes)
	})
}

// planes hold the first, second and third bytes of 16 values as float24. VLD3 and VST3 interleave them.
var planes = fmt.Sprintf("[%s, %s, %s]", b16.inGo(t0), b16.inGo(t1), b16.inGo(t2))

// encodeFloat24 follows kernel.encodeFloat24.
func encodeFloat24() {
	f := beginEncoder("Float24")
	f.whileWhole(3*vectorBytes, 4*vectorBytes, func() {
		for i, v := range []vector{a, b, t3, t4} {
			f.roundFloat(i, v, 8)
		}
		f.do(uzp1, h8, t0, a, b)
		f.do(uzp1, h8, t1, t3, t4)
		f.do(uzp2, b16, t0, t0, t1)
		f.do(uzp2, h8, a, a, b)
		f.do(uzp2, h8, b, t3, t4)
		f.do(uzp1, b16, t1, a, b)
		f.do(uzp2, b16, t2, a, b)
		f.line("VST3 %s, (%s)", planes, dst)
	})
}

// decodeFloat24 follows kernel.eachFloat24. With no combine it overwrites dst.
func decodeFloat24(name string, combine *opcode) {
	f := &function{name: name + "Float24"}
	f.whileWhole(4*vectorBytes, 3*vectorBytes, func() {
		f.line("VLD3 (%s), %s", src, planes)
		at := 0
		for _, bytes := range []opcode{zip1, zip2} {
			f.do(bytes, b16, a, f.every(b16, 0), t0)
			f.do(bytes, b16, b, t1, t2)
			for _, halves := range []opcode{zip1, zip2} {
				f.do(halves, h8, t3, a, b)
				if combine != nil {
					f.load(dst, at, t4, vectorBytes)
					f.do(*combine, s4, t3, t4, t3)
				}
				f.store(t3, dst, at, vectorBytes)
				at += vectorBytes
			}
		}
	})
}

// A quantiser is an integer code. Between its two steps and the rest, the levels of half a group are bytes in a and b.
type quantiser struct {
	name         string
	top          float32
	levelBytes   int // in a group
	pack, unpack func(f *function, half int)
}

func (f *function) everyFloat32(x float32) vector { return f.every(s4, uint64(math.Float32bits(x))) }

// encode follows kernel.quantiser.encode.
func (q quantiser) encode() {
	f := beginEncoder(q.name)
	f.whileWhole(scaleBytes+q.levelBytes, groupBytes, func() {
		f.line("ADD $%d, %s, %s", scaleBytes, dst, levels)
		f.largest()
		f.line("CBNZ %s, nonzero", scale)
		f.line("MOVH ZR, (%s)", dst)
		for at := 0; at < q.levelBytes; at += vectorBytes {
			f.store(a, levels, at, vectorBytes)
		}
		f.shl(s4, t0, stride, log2(groupBytes/vectorBytes))
		f.do(add, s4, dither, dither, t0)
		f.line("B next")

		f.label("nonzero")
		f.line("ADD $%d, %s", 1<<scaleShift-1, scale)
		f.line("LSR $%d, %s", scaleShift, scale)
		f.line("ADD $%d, %s", scaleRebias, scale)
		f.stopUnlessOrdinary()
		f.line("MOVH %s, (%s)", scale, dst)
		f.toBound()
		f.line("VDUP %s, %s", scale, s4.inGo(factor))
		f.do(fdiv, s4, factor, f.everyFloat32(q.top*(1<<16)), factor)
		for half := range 2 {
			f.roundQuarter(2*half, a)
			f.roundQuarter(2*half+1, b)
			q.pack(f, half)
		}
	})
}

// largest puts the bits of the largest magnitude of the group at src in scale, and in a.
func (f *function) largest() {
	maxima, sign := []vector{a, b}, f.every(s4, float32s.sign())
	for i := range groupBytes / vectorBytes {
		most := maxima[i%len(maxima)]
		f.load(src, i*vectorBytes, t0, vectorBytes)
		if i < len(maxima) {
			f.logic(bic, most, t0, sign)
			continue
		}
		f.logic(bic, t0, t0, sign)
		f.do(umax, s4, most, most, t0)
	}
	f.do(umax, s4, a, a, b)
	f.umaxv(s4, a, a)
	f.line("VMOV V%d.S[0], %s", a, scale)
}

func (f *function) stopUnlessOrdinary() {
	f.line("SUB $%d, %s, %s", leastOrdinary, scale, scratch)
	f.line("CMP $%d, %s", mostOrdinary-leastOrdinary, scratch)
	f.line("BHI done")
}

// toBound turns an ordinary scale into the bits of a float32.
func (f *function) toBound() {
	f.line("SUB $%d, %s", scaleRebias, scale)
	f.line("LSL $%d, %s", scaleShift, scale)
}

// roundQuarter makes the levels of a quarter of the group at src.
func (f *function) roundQuarter(quarter int, to vector) {
	for i, v := range []vector{t0, t1, t2, t3} {
		f.load(src, quarter*quarterBytes+i*vectorBytes, v, vectorBytes)
		f.do(fmul, s4, v, v, factor)
		f.fcvtns(s4, v, v)
		f.addDither(v, 16)
	}
	f.do(uzp2, h8, t0, t0, t1)
	f.do(uzp2, h8, t2, t2, t3)
	f.do(uzp1, b16, to, t0, t2)
}

// decode follows kernel.quantiser.each. With no combine it overwrites dst.
func (q quantiser) decode(name string, combine *opcode) {
	f := &function{name: name + q.name}
	f.whileWhole(groupBytes, scaleBytes+q.levelBytes, func() {
		f.line("ADD $%d, %s, %s", scaleBytes, src, levels)
		f.line("MOVHU (%s), %s", src, scale)
		f.line("CBZ %s, bounded", scale)
		f.stopUnlessOrdinary()
		f.toBound()
		f.label("bounded")
		f.line("VDUP %s, %s", scale, s4.inGo(factor))
		f.do(fdiv, s4, factor, factor, f.everyFloat32(q.top))
		for half := range 2 {
			q.unpack(f, half)
			f.decodeQuarter(2*half, a, combine)
			f.decodeQuarter(2*half+1, b, combine)
		}
	})
}

func (f *function) decodeQuarter(quarter int, from vector, combine *opcode) {
	at := quarter * quarterBytes
	for _, bytes := range []shape{b8, b16} {
		f.sshll(bytes, t0, from, 0)
		for _, halves := range []shape{h4, h8} {
			f.sshll(halves, t1, t0, 0)
			f.scvtf(s4, t1, t1)
			f.do(fmul, s4, t1, t1, factor)
			if combine != nil {
				f.load(dst, at, t2, vectorBytes)
				f.do(*combine, s4, t1, t2, t1)
			}
			f.store(t1, dst, at, vectorBytes)
			at += vectorBytes
		}
	}
}

func packInt8(f *function, half int) {
	f.store(a, levels, 2*half*vectorBytes, vectorBytes)
	f.store(b, levels, (2*half+1)*vectorBytes, vectorBytes)
}

func unpackInt8(f *function, half int) {
	f.load(levels, 2*half*vectorBytes, a, vectorBytes)
	f.load(levels, (2*half+1)*vectorBytes, b, vectorBytes)
}

func packInt4(f *function, half int) {
	f.do(uzp1, b16, t0, a, b)
	f.do(uzp2, b16, t1, a, b)
	f.sli(b16, t0, t1, 4)
	f.store(t0, levels, half*vectorBytes, vectorBytes)
}

func unpackInt4(f *function, half int) {
	f.load(levels, half*vectorBytes, t1, vectorBytes)
	f.shl(b16, t0, t1, 4)
	f.sshr(b16, t0, t0, 4)
	f.sshr(b16, t1, t1, 4)
	f.do(zip1, b16, a, t0, t1)
	f.do(zip2, b16, b, t0, t1)
}
