package main

import "fmt"

// tallyBytes is the three vectors of tallies that a loop takes at a time.
const tallyBytes = 3 * vectorBytes

// A source is a float type with its shape in memory, and the precision that it is tallied in.
type source struct {
	half
	raw  shape
	wide precision
}

// tallies emits the loops of reproducible sums. They take whole vectors only.
func tallies() {
	asItIs := func(p precision) source {
		narrow := func(f *function, from vector) { f.logic(orr, a, from, from) }
		return source{half{p.name, func(*function, vector) {}, narrow}, p.shape, p}
	}
	for _, s := range []source{{float16s, h4, float32s}, {bfloat16s, h4, float32s}, asItIs(float32s), asItIs(float64s)} {
		s.tallyRaw("loadTally", false)
		s.tallyRaw("addTally", true)
		if s.wide == float32s {
			s.finishTally()
		}
	}
	mergeTallies(float32s)
	mergeTallies(float64s)
}

func mergeTallies(p precision) {
	f := &function{name: fmt.Sprint("mergeTally", p.bits())}
	ours, theirs := f.tallies(p)
	f.repeat(tallyBytes, tallyBytes, func() {
		ours.read(dst)
		theirs.read(src)
		ours.include(theirs)
		ours.write(dst)
	})
	f.end()
}

func (s source) rawBytes() int { return s.raw.lanes * s.raw.size }

func (s source) tallyRaw(name string, merges bool) {
	f := &function{name: name + s.name}
	ours, theirs := f.tallies(s.wide)
	f.repeat(tallyBytes, s.rawBytes(), func() {
		f.load(src, 0, b, s.rawBytes())
		s.widen(f, b)
		theirs.split(b)
		if merges {
			ours.read(dst)
			theirs.include(ours)
		}
		theirs.write(dst)
	})
	f.end()
}

func (s source) finishTally() {
	f := &function{name: "finishTally" + s.name}
	ours, _ := f.tallies(s.wide)
	f.loadDivisor(d2)
	f.repeat(s.rawBytes(), tallyBytes, func() {
		ours.read(src)
		ours.round()
		s.narrow(f, b)
		f.store(a, dst, 0, s.rawBytes())
	})
	f.end()
}
