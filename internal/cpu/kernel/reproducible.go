package kernel

import (
	"math"

	"github.com/braid-collectives/braid/wire"
)

// tallyRoutines holds one float type's loops over tallies. finish always divides.
type tallyRoutines struct {
	load, merge, mergeRaw loop
	finish                finisher
}

// kernel takes add, the plain sum of two slices of t's wide type.
func (r tallyRoutines) kernel(t wire.Type, op wire.Op, add loop) Kernel {
	k := Kernel{
		load: r.load, merge: r.merge, mergeRaw: r.mergeRaw, finish: r.finish,
		wordMask: t.WideSize() - 1, tallies: true, growth: t.ExactSize() / t.Size(),
	}
	if op == wire.Sum {
		k.finish = func(raw, wide []byte, _ int) { r.finish(raw, wide, 1) }
	}
	if t.Size() == t.WideSize() {
		k.pair = r.paired(k, add)
	}
	return k
}

// paired returns k with the IEEE 754 addition for its merge. That commutes, which is all that two
// values need, and it is correctly rounded, where dropping a bin could turn a near tie into a tie.
// The halves have too few bits for that to happen.
//
// The thirds of wide serve as scratch space. Loading from the last is safe because loops run upwards.
func (r tallyRoutines) paired(k Kernel, add loop) *Kernel {
	settle := func(wide, other []byte) {
		n := len(other)
		copy(wide[2*n:], other)
		add(wide[2*n:], wide[:n])
		r.load(wide, wide[2*n:])
	}
	k.mergeRaw = func(wide, raw []byte) {
		r.finish(wide[:len(raw)], wide, 1)
		settle(wide, raw)
	}
	k.merge = func(wide, other []byte) {
		n := len(wide) / 3
		r.finish(wide[:n], wide, 1)
		r.finish(wide[n:2*n], other, 1)
		settle(wide, wide[n:2*n])
	}
	return &k
}

func scalarTallies() map[wire.Type]tallyRoutines {
	return map[wire.Type]tallyRoutines{
		wire.Float16:  halfFormat{FromFloat16, ToFloat16}.tallies(),
		wire.BFloat16: halfFormat{FromBFloat16, ToBFloat16}.tallies(),
		wire.Float32:  {loadTallies[int32], mergeTallies[int32], addTallies[int32], finishTallies(round32)},
		wire.Float64:  {loadTallies[int64], mergeTallies[int64], addTallies[int64], finishTallies(round64)},
	}
}

func loadTallies[W word](wide, raw []byte) {
	for i := 0; i < len(raw); i += wordBytes[W]() {
		putTally(wide[3*i:], split(getInt[W](raw[i:])))
	}
}

func addTallies[W word](wide, raw []byte) {
	for i := 0; i < len(raw); i += wordBytes[W]() {
		addTally(wide[3*i:], split(getInt[W](raw[i:])))
	}
}

func mergeTallies[W word](wide, other []byte) {
	for i := 0; i < len(wide); i += 3 * wordBytes[W]() {
		addTally(wide[i:], getTally[W](other[i:]))
	}
}

func finishTallies[W word](round func(tally[W], int) W) finisher {
	return func(raw, wide []byte, divisor int) {
		for i := 0; i < len(raw); i += wordBytes[W]() {
			putInt(raw[i:], round(getTally[W](wide[3*i:]), divisor))
		}
	}
}

// tallies returns the loops of float32, with a conversion on the way in and on the way out.
func (h halfFormat) tallies() tallyRoutines {
	each := func(store func([]byte, tally[int32])) loop {
		return func(wide, raw []byte) {
			for i := 0; i < len(raw); i += 2 {
				store(wide[6*i:], split(int32(math.Float32bits(h.from(getInt[uint16](raw[i:]))))))
			}
		}
	}
	finish := func(raw, wide []byte, divisor int) {
		for i := 0; i < len(raw); i += 2 {
			putInt(raw[i:], h.to(math.Float32frombits(uint32(round32(getTally[int32](wide[6*i:]), divisor)))))
		}
	}
	return tallyRoutines{each(putTally[int32]), mergeTallies[int32], each(addTally[int32]), finish}
}
