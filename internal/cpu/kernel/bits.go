package kernel

import (
	"encoding/binary"

	"github.com/braid-collectives/braid/wire"
)

// The bitwise and logical ops take eight bytes at a time, whatever the type, and are the same in every Set.

const bitWord = 8 // bytes

// bitKernel returns the kernel of such an op. A logical one takes any value but 0 for true in both operands, since a
// raw partial may become a sum with no Load.
func bitKernel(t wire.Type, op wire.Op) Kernel {
	k := Kernel{load: func(wide, raw []byte) { copy(wide, raw) }, wordMask: t.Size() - 1, growth: 1}
	l := lanesOf(t)
	k.merge = padded([...]loop{wire.BitAnd: andWords, wire.BitOr: orWords, wire.BitXor: xorWords, wire.And: l.and, wire.Or: l.or, wire.Xor: l.xor}[op])
	k.mergeRaw = k.merge
	last := k.load
	if op >= wire.And {
		last = padded(l.truths)
	}
	k.finish = func(raw, wide []byte, _ int) { last(raw, wide) }
	return k
}

// padded completes a loop that leaves alone what is beyond the last whole word.
func padded(words loop) loop {
	return func(dst, src []byte) {
		words(dst, src)
		if whole := len(dst) &^ (bitWord - 1); whole < len(dst) {
			var tail [2][bitWord]byte
			copy(tail[0][:], dst[whole:])
			copy(tail[1][:], src[whole:])
			words(tail[0][:], tail[1][:])
			copy(dst[whole:], tail[0][:])
		}
	}
}

// eachWord is inlined together with its op.
func eachWord(dst, src []byte, op func(a, b uint64) uint64) {
	for i := 0; i+bitWord <= len(dst); i += bitWord {
		word := dst[i : i+bitWord : i+bitWord]
		binary.LittleEndian.PutUint64(word, op(binary.LittleEndian.Uint64(word), binary.LittleEndian.Uint64(src[i:i+bitWord:i+bitWord])))
	}
}

func andWords(dst, src []byte) { eachWord(dst, src, func(a, b uint64) uint64 { return a & b }) }
func orWords(dst, src []byte)  { eachWord(dst, src, func(a, b uint64) uint64 { return a | b }) }
func xorWords(dst, src []byte) { eachWord(dst, src, func(a, b uint64) uint64 { return a ^ b }) }

// lanes are the elements in a word.
type lanes struct {
	tops  uint64 // the highest bit of each
	shift uint   // from there to its lowest
}

func lanesOf(t wire.Type) lanes {
	bits := uint(8 * t.Size())
	l := lanes{shift: bits - 1}
	for top := l.shift; top < 64; top += bits {
		l.tops |= 1 << top
	}
	return l
}

// nonzero sets the top bit of each lane that is not 0: any lower bit carries into it, and never beyond.
func (l lanes) nonzero(word uint64) uint64 { return (word&^l.tops + ^l.tops) | word }

// ones makes each lane 1 if its top bit is set, and otherwise 0.
func (l lanes) ones(word uint64) uint64 { return word & l.tops >> (l.shift & 63) }

func (l lanes) and(dst, src []byte) {
	eachWord(dst, src, func(a, b uint64) uint64 { return l.ones(l.nonzero(a) & l.nonzero(b)) })
}

func (l lanes) or(dst, src []byte) {
	eachWord(dst, src, func(a, b uint64) uint64 { return l.ones(l.nonzero(a | b)) })
}

func (l lanes) xor(dst, src []byte) {
	eachWord(dst, src, func(a, b uint64) uint64 { return l.ones(l.nonzero(a) ^ l.nonzero(b)) })
}

func (l lanes) truths(dst, src []byte) {
	eachWord(dst, src, func(_, b uint64) uint64 { return l.ones(l.nonzero(b)) })
}
