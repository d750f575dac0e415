package kernel

import "github.com/braid-collectives/braid/wire"

// A Dither says how each value of a block is rounded. Value i goes up if its fraction of a step, in 16 bits, carries
// when the upper half of Start + i*Step is added to it.
type Dither struct{ Start, Step uint32 }

// Nearest rounds to the nearest, which is biased unless the error is fed back.
var Nearest = Dither{Start: 1 << 31}

// AtRandom returns a Dither that is unbiased over its seeds. Both its numbers are random, so any two values are
// rounded independently, for one addition each. With one Step for all, two ranks would err alike over a whole block.
func AtRandom(seeds ...uint64) Dither {
	const golden = 0x9e3779b97f4a7c15
	h := uint64(golden)
	for _, seed := range seeds {
		h = (h ^ seed) * golden
		h = (h ^ h>>29) * golden
		h ^= h >> 32
	}
	return Dither{Start: uint32(h), Step: uint32(h >> 32)}
}

// skip returns the Dither of the values after the first n.
func (d Dither) skip(n int) Dither { return Dither{d.Start + uint32(n)*d.Step, d.Step} }

func (d Dither) at(i int) uint32 { return d.skip(i).Start >> 16 }

// A Codec converts one block between float32 and a wire.Code. Every Set gives the same bits for the same Dither, but
// for the NaNs that Add and Subtract make. Zeros stay zero, finite values finite, and an infinity or a NaN is kept
// at its place without harm to its neighbours. Decode does not depend on whether the thread flushes subnormals.
type Codec struct {
	code                  wire.Code
	encode                func(coded, values []byte, d Dither)
	decode, add, subtract loop
}

// codecs is indexed by wire.Code.
type codecs [wire.CodeFloat24 + 1]Codec

// Codec returns that of a code other than wire.NoCode.
func (s *Set) Codec(code wire.Code) *Codec { return &s.codecs[code] }

// Encode rounds values into coded.
func (c *Codec) Encode(coded, values []byte, d Dither) {
	c.check(values, coded)
	announce(coded, values)
	c.encode(coded, values, d)
}

// Decode sets values to what coded stands for. Any bytes stand for something.
func (c *Codec) Decode(values, coded []byte) { c.run(c.decode, values, coded) }

// Add adds that to them.
func (c *Codec) Add(values, coded []byte) { c.run(c.add, values, coded) }

// Subtract takes it from them.
func (c *Codec) Subtract(values, coded []byte) { c.run(c.subtract, values, coded) }

func (c *Codec) run(l loop, values, coded []byte) {
	c.check(values, coded)
	announce(values, coded)
	l(values, coded)
}

func (c *Codec) check(values, coded []byte) {
	if len(values)%4 != 0 || len(coded) != c.code.Len(len(values)/4) {
		panic(lengthError{len(values), len(coded)})
	}
}
