package main

import (
	"fmt"

	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// As in package kernel.
const (
	levelBits = 2
	nonFinite = 63
)

// tallyBytes is the three vectors of tallies that a loop takes at a time.
const tallyBytes = 3 * ymmBytes

// A word is the size of a tally's parts, with the instructions for lanes of that size. Levels and exponents
// are small and not negative, so narrower instructions serve for them too.
type word struct {
	bits, fraction, binBits                              int
	add, sub, equal, greater, left, right, leftV, rightV instruction
}

var (
	word32 = word{32, 23, 13, asm.VPADDD, asm.VPSUBD, asm.VPCMPEQD, asm.VPCMPGTD, asm.VPSLLD, asm.VPSRLD, asm.VPSLLVD, asm.VPSRLVD}
	word64 = word{64, 52, 45, asm.VPADDQ, asm.VPSUBQ, asm.VPCMPEQQ, asm.VPCMPGTQ, asm.VPSLLQ, asm.VPSRLQ, asm.VPSLLVQ, asm.VPSRLVQ}
)

func (w word) lanes() int    { return 8 * ymmBytes / w.bits }
func (w word) signBit() int  { return -1 << (w.bits - 1) }
func (w word) infinity() int { return ^w.signBit() >> w.fraction << w.fraction }

// A tally is a vector of tallies in registers. The sums stay shifted past the level's bits, which are zero.
type tally struct {
	word
	level reg.VecPhysical
	sums  [3]reg.VecPhysical // low, middle, high
}

var theirLevel = reg.Y7

// tallies returns the two that a loop may hold. Steps on them overwrite a, t0, t1 and t2. The second takes
// registers of constants, so its loops read theirs from memory.
func (w word) tallies() (ours, theirs tally) {
	return tally{w, reg.Y6, [3]reg.VecPhysical{reg.Y11, reg.Y12, reg.Y13}}, tally{w, theirLevel, [3]reg.VecPhysical{reg.Y14, reg.Y15, reg.Y10}}
}

// A source is a float type of the given size, and the word that it is tallied in.
type source struct {
	half
	size int
	word word
}

// tallies emits the loops of reproducible sums. They take whole vectors only.
func tallies() {
	asItIs := func(name string) half {
		return half{name, func(reg.VecPhysical) {}, func(_ *function, from reg.VecPhysical) step { return func() { asm.VMOVDQA(from, a) } }}
	}
	for _, s := range []source{
		{half{"Float16", widenFloat16, narrowFloat16}, 2, word32}, {half{"BFloat16", widenBFloat16, narrowBFloat16}, 2, word32},
		{asItIs("Float32"), 4, word32}, {asItIs("Float64"), 8, word64},
	} {
		s.tallyRaw("loadTally", false)
		s.tallyRaw("addTally", true)
		if s.word.bits == 32 {
			s.finishTally()
		}
	}
	word32.mergeTallies()
	word64.mergeTallies()
}

func (w word) mergeTallies() {
	f := begin(fmt.Sprintf("mergeTally%dAVX2", w.bits), "func(dst, src []byte)")
	ours, theirs := w.tallies()
	f.repeat(tallyBytes, tallyBytes, func() {
		ours.load(f.dstAt)
		theirs.load(f.srcAt)
		asm.VPMAXSD(ours.level, theirs.level, b)
		ours.raise(b)
		theirs.raise(b)
		ours.include(theirs)
		ours.store(f.dstAt)
	})
	f.end()
}

func (s source) tallyRaw(name string, merges bool) {
	f := begin(name+s.name+"AVX2", "func(dst, src []byte)")
	ours, theirs := s.word.tallies()
	f.repeat(tallyBytes, s.word.lanes()*s.size, func() {
		if merges {
			ours.load(f.dstAt)
		}
		load(f.srcAt(0), b, s.word.lanes()*s.size)
		s.widen(b)
		theirs.levelOf(b)
		if !merges {
			theirs.split(b)
			theirs.store(f.dstAt)
			return
		}
		asm.VPMAXSD(ours.level, theirs.level, theirs.level)
		theirs.split(b)
		ours.raise(theirs.level)
		ours.include(theirs)
		ours.store(f.dstAt)
	})
	f.end()
}

func (s source) finishTally() {
	f := begin("finishTally"+s.name+"AVX2", "func(dst, src []byte, ranks int)")
	ours, _ := s.word.tallies()
	float64s.loadDivisor()
	narrow := s.narrow(f, b)
	f.repeat(s.word.lanes()*s.size, tallyBytes, func() {
		ours.load(f.srcAt)
		ours.round()
		narrow()
		store(a, f.dstAt(0), s.word.lanes()*s.size)
	})
	f.end()
}

// lanesOf is the mask, for VPBLENDD, of the lanes that hold one part of a tally in one of the three vectors.
// No part is in the same lane of two vectors, so blends can gather it.
func (w word) lanesOf(part, vector int) (mask operand.U8) {
	for i := range 8 {
		if lane := i * 32 / w.bits; (vector*w.lanes()+lane)%3 == part {
			mask |= 1 << i
		}
	}
	return mask
}

// permute fills each lane of v from the lane that a function names, modulo their number.
func (w word) permute(name string, v reg.VecPhysical, from func(lane int) int) {
	halves := w.bits / 32
	asm.VMOVDQU(table(fmt.Sprint(name, "Of", w.bits), func(i int) int { return from(i/halves)%w.lanes()*halves + i%halves }), a)
	asm.VPERMD(v, a, v)
}

func (t tally) load(at func(int) operand.Mem) {
	for i, v := range []reg.VecPhysical{t0, t1, t2} {
		asm.VMOVDQU(at(i*ymmBytes), v)
	}
	for part, sum := range t.sums {
		asm.VPBLENDD(t.lanesOf(part, 1), t1, t0, sum)
		asm.VPBLENDD(t.lanesOf(part, 2), t2, sum, sum)
		t.permute(fmt.Sprint("gather", part), sum, func(lane int) int { return 3*lane + part })
		bits := a
		if part == 0 {
			bits = t.level
		}
		asm.VPAND(t.every(1<<levelBits-1), sum, bits)
		asm.VPXOR(bits, sum, sum)
		if part > 0 {
			t.left(operand.U8(part*levelBits), bits, bits)
			asm.VPOR(bits, t.level, t.level)
		}
	}
}

func (t tally) store(at func(int) operand.Mem) {
	for part, sum := range t.sums {
		asm.VPAND(t.every(1<<levelBits-1), t.level, a)
		asm.VPOR(a, sum, sum)
		if part < 2 {
			t.right(operand.U8(levelBits), t.level, t.level)
		}
		// Three is its own inverse modulo four and eight.
		t.permute(fmt.Sprint("scatter", part), sum, func(lane int) int { return 3 * (lane + t.lanes() - part) })
	}
	for vector := range 3 {
		asm.VPBLENDD(t.lanesOf(1, vector), t.sums[1], t.sums[0], a)
		asm.VPBLENDD(t.lanesOf(2, vector), t.sums[2], a, a)
		asm.VMOVDQU(a, at(vector*ymmBytes))
	}
}

// raise follows tally.raised.
func (t tally) raise(level reg.VecPhysical) {
	t.sub(t.level, level, a)
	t.equal(t.level, level, t0)
	t.equal(t.every(1), a, t1)
	t.equal(t.every(2), a, t2)
	by := []reg.VecPhysical{t0, t1, t2}
	for i, sum := range t.sums {
		asm.VPAND(by[0], sum, sum)
		for j := i + 1; j < len(t.sums); j++ {
			asm.VPAND(by[j-i], t.sums[j], a)
			asm.VPOR(a, sum, sum)
		}
	}
	asm.VMOVDQA(level, t.level)
}

func (t tally) include(u tally) {
	for i, sum := range t.sums {
		t.add(u.sums[i], sum, sum)
	}
}

// levelOf sets t's level to that of the values in x. It leaves for split their magnitudes in t0, their
// exponent fields, made at least 1, in t1, and a mask of those that are not finite in t2.
func (t tally) levelOf(x reg.VecPhysical) {
	asm.VPAND(t.every(^t.signBit()), x, t0)
	t.right(operand.U8(t.fraction), t0, t1)
	t.equal(t.every(t.infinity()>>t.fraction), t1, t2)
	asm.VPMAXSD(t.every(1), t1, t1)
	t.add(t.every(t.fraction-1), t1, t.level)
	asm.VPMULHUW(t.every(1<<16/t.binBits+1), t.level, t.level) // divides by binBits
	t.equal(t.every(t.signBit()), x, a)
	t.add(a, t.level, t.level)
	asm.VPAND(t.every(nonFinite), t2, a)
	asm.VPOR(a, t.level, t.level)
}

// split sets t's sums to the digits of x at t's level, which may have been raised since levelOf.
// A shift by a negative count, or by a whole lane or more, gives zero.
func (t tally) split(x reg.VecPhysical) {
	spare, count := t.bits-t.fraction-1, t.sums[2]
	// a is the significand, at the top of its lane: the magnitude less all of its exponent but 1.
	t.sub(t.every(1), t1, a)
	t.left(operand.U8(t.fraction), a, a)
	t.sub(a, t0, a)
	t.left(operand.U8(spare), a, a)
	// count is how far right that must go to put a bin's digit in place. At nonFinite, it is far.
	asm.VPMULLW(t.every(t.binBits), t.level, count)
	t.sub(t1, count, count)
	t.sub(t.every(2*t.binBits-1-spare+levelBits), count, count)
	least := spare - levelBits - (3*t.binBits - 1 - t.fraction) // that count can be
	asm.VPXOR(t0, t0, t0)
	for i, sum := range t.sums {
		if i > 0 {
			t.add(t.every(t.binBits), count, count)
		}
		t.rightV(count, a, sum)
		if least+i*t.binBits < 0 {
			t.sub(count, t0, t1)
			t.leftV(t1, a, t1)
			asm.VPOR(t1, sum, sum)
		}
	}
	t.greater(x, t0, t0)
	for _, sum := range t.sums {
		asm.VPAND(t.every((1<<t.binBits-1)<<levelBits), sum, sum)
		asm.VPXOR(t0, sum, sum)
		t.sub(t0, sum, sum)
	}
	// What is not finite counts in low unless it is -Inf, and in middle unless it is +Inf.
	asm.VPAND(t.every(1<<levelBits), t2, t2)
	for i, other := range []int{t.signBit() | t.infinity(), t.infinity()} {
		t.equal(t.every(other), x, a)
		asm.VPANDN(t2, a, a)
		asm.VPOR(a, t.sums[i], t.sums[i])
	}
}

// round follows kernel.round32, and leaves its result in b. It is for float32 only.
func (t tally) round() {
	const topLevel = 21
	low, middle := t.sums[0], t.sums[1]
	// The exponent field of the float64 that is the unit of low, as it stands shifted.
	unit := theirLevel
	asm.VPMULLW(t.every(t.binBits), t.level, unit)
	asm.VPADDD(t.every(1023-149-2*t.binBits-levelBits), unit, unit)
	for upper, result := range []reg.VecPhysical{b, t2} {
		halfOf := func(v reg.VecPhysical) operand.Op {
			if upper == 0 {
				return v.AsX()
			}
			asm.VEXTRACTI128(operand.U8(1), v, t1.AsX())
			return t1.AsX()
		}
		asm.VCVTDQ2PD(halfOf(t.sums[2]), t0)
		for _, sum := range []reg.VecPhysical{middle, low} {
			asm.VCVTDQ2PD(halfOf(sum), a)
			asm.VFMADD132PD(table("binFactor", func(lane int) int { return lane % 2 * (1023 + t.binBits) << 20 }), a, t0)
		}
		asm.VPMOVZXDQ(halfOf(unit), a)
		asm.VPSLLQ(operand.U8(52), a, a)
		asm.VMULPD(a, t0, t0)
		asm.VDIVPD(divisor, t0, t0)
		asm.VCVTPD2PSY(t0, result.AsX())
	}
	asm.VINSERTI128(operand.U8(1), t2.AsX(), b, b)

	asm.VPXOR(a, a, a)
	asm.VPCMPEQD(a, t.level, t0)
	asm.VPBLENDVB(t0, t.every(t.signBit()), b, b)
	asm.VPCMPEQD(a, low, t0)
	asm.VPCMPEQD(a, middle, t1)
	asm.VPXOR(t0, t1, t1)
	asm.VPSLLD(operand.U8(31), t0, t0)
	asm.VPOR(t.every(0xff<<23), t0, t0)
	asm.VMOVDQU(t.every(0x7fc00000), a)
	asm.VPBLENDVB(t1, t0, a, a)
	asm.VPCMPGTD(t.every(topLevel), t.level, t0)
	asm.VPBLENDVB(t0, a, b, b)
}

var tables = map[string]operand.Mem{}

// table returns a vector of 32-bit constants in memory.
func table(name string, value func(lane int) int) operand.Mem {
	if _, ok := tables[name]; !ok {
		tables[name] = asm.GLOBL(name, asm.RODATA|asm.NOPTR)
		for lane := range 8 {
			asm.DATA(4*lane, operand.U32(value(lane)))
		}
	}
	return tables[name]
}

// every returns a vector in memory with x in every lane.
func (w word) every(x int) operand.Mem {
	name := fmt.Sprintf("every%dIs%x", w.bits, uint64(x)<<(64-w.bits)>>(64-w.bits))
	return table(name, func(i int) int { return x >> (32 * i % w.bits) })
}
