package kernel

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/wire"
)

var codes = []wire.Code{wire.CodeFloat24, wire.CodeBF16, wire.CodeInt8, wire.CodeInt4}

func eachCodec(t *testing.T, test func(*testing.T, *Codec, *rand.Rand)) {
	for _, s := range supported {
		for _, code := range codes {
			t.Run(fmt.Sprintf("%s/%v", s.Name(), code), func(t *testing.T) { test(t, s.Codec(code), rand.New(rand.NewPCG(18, uint64(code)))) })
		}
	}
}

func float32Bytes(values []float32) []byte {
	b := make([]byte, 4*len(values))
	for i, x := range values {
		putFloat(b[4*i:], x)
	}
	return b
}

func encoded(c *Codec, values []byte, d Dither) []byte {
	coded := bytes.Repeat([]byte{guard}, c.code.Len(len(values)/4))
	c.Encode(coded, values, d)
	return coded
}

func rounded(c *Codec, values []float32, d Dither) []float32 {
	b := bytes.Repeat([]byte{guard}, 4*len(values))
	c.Decode(b, encoded(c, float32Bytes(values), d))
	results := make([]float32, len(values))
	for i := range results {
		results[i] = getFloat[float32](b[4*i:])
	}
	return results
}

// uniform returns n values of either sign below 2 to the given power.
func uniform(r *rand.Rand, n, exponent int) []float32 {
	values := make([]float32, n)
	for i := range values {
		values[i] = float32(math.Ldexp(2*r.Float64()-1, exponent))
	}
	return values
}

func isFinite(x float32) bool { return x-x == 0 }

// stepAt is the most that the distance between a code's values may be at values[i]. It shares nothing with the codecs.
func stepAt(code wire.Code, values []float32, i int) float64 {
	if fraction, ok := map[wire.Code]int{wire.CodeBF16: 7, wire.CodeFloat24: 15}[code]; ok {
		return math.Ldexp(max(math.Abs(float64(values[i])), 0x1p-126), -fraction)
	}
	group := values[i/wire.CodeGroup*wire.CodeGroup:]
	largest, special := 0.0, 0.0
	for _, x := range group[:min(len(group), wire.CodeGroup)] {
		if isFinite(x) {
			largest = max(largest, math.Abs(float64(x)))
		} else {
			special = 1
		}
	}
	levels := 127.0
	if code == wire.CodeInt4 {
		levels = 7
	}
	return largest * (1 + 1.0/64) / (levels - special)
}

// requireWithin checks that finite values are rounded by at most so many steps, and that the others and zeros are kept.
func requireWithin(t *testing.T, c *Codec, values []float32, d Dither, steps float64) {
	t.Helper()
	for i, got := range rounded(c, values, d) {
		want := values[i]
		ok := got == want || math.IsNaN(float64(got)) && math.IsNaN(float64(want))
		if !ok && isFinite(want) && want != 0 {
			// The decoded value is itself rounded, to float32.
			ok = math.Abs(float64(got)-float64(want)) <= 1.0001*steps*stepAt(c.code, values, i)+0x1p-150
		}
		if !ok {
			t.Fatalf("value %d, %g, became %g with %+v in %g", i, want, got, d, values)
		}
	}
}

// extremeDithers round every value down, and every value up.
var extremeDithers = []Dither{{Start: 0}, {Start: math.MaxUint32}}

func TestRoundingIsWithinAStepAtEveryScale(t *testing.T) {
	eachCodec(t, func(t *testing.T, c *Codec, r *rand.Rand) {
		for exponent := -149; exponent <= 127; exponent++ {
			values := uniform(r, wire.CodeGroup+r.IntN(8), exponent)
			values[r.IntN(len(values))] = 0
			requireWithin(t, c, values, Nearest, 0.5)
			requireWithin(t, c, values, AtRandom(r.Uint64()), 1)
		}
	})
}

// A level past the top would change its sign.
func TestTheBoundItselfStaysAtTheTopLevel(t *testing.T) {
	eachCodec(t, func(t *testing.T, c *Codec, _ *rand.Rand) {
		for _, exponent := range []int{-120, 0, 120} {
			for fraction := range 64 {
				values := make([]float32, wire.CodeGroup)
				values[0] = float32(math.Ldexp(1+float64(fraction)/64, exponent))
				values[1] = -values[0]
				for _, d := range extremeDithers {
					requireWithin(t, c, values, d, 1)
				}
			}
		}
	})
}

func TestTheEndsOfTheRangeNeitherFlushNorOverflow(t *testing.T) {
	eachCodec(t, func(t *testing.T, c *Codec, _ *rand.Rand) {
		for _, x := range []float32{math.SmallestNonzeroFloat32, 0x3p-149, 0x1p-127, 0x1p-126, 0x1.fep127, math.MaxFloat32} {
			values := make([]float32, wire.CodeGroup)
			values[3], values[60] = x, -x
			for _, d := range extremeDithers {
				requireWithin(t, c, values, d, 1)
			}
		}
	})
}

func TestFloat24IsTheUpperThreeBytes(t *testing.T) {
	values := pack(wire.Uint32, 0x3f123456, 0xbf12ff80, 0x7f7fffff, 0xff800000, 0x7f800001)
	want := []byte{0x34, 0x12, 0x3f, 0x00, 0x13, 0xbf, 0xff, 0x7f, 0x7f, 0x00, 0x80, 0xff, 0x00, 0xc0, 0x7f}
	require.Equal(t, want, encoded(Scalar().Codec(wire.CodeFloat24), values, Nearest))
}

func TestZerosStayZero(t *testing.T) {
	eachCodec(t, func(t *testing.T, c *Codec, _ *rand.Rand) {
		values := make([]float32, 2*wire.CodeGroup+5)
		values[1] = math.Float32frombits(sign32)
		for _, d := range extremeDithers {
			requireWithin(t, c, values, d, 0)
		}
	})
}

func TestInfinitiesAndNaNsStayInPlaceAndSpareTheirNeighbours(t *testing.T) {
	eachCodec(t, func(t *testing.T, c *Codec, r *rand.Rand) {
		for _, bits := range []uint32{inf32, inf32 + 1, quietNaN32, math.MaxInt32} {
			for place := range wire.CodeGroup + 3 {
				// The least of these exponents makes zeros.
				values := uniform(r, wire.CodeGroup+3, []int{-200, -140, 0, 127}[place%4])
				values[place] = math.Float32frombits(bits | r.Uint32()&sign32)
				requireWithin(t, c, values, extremeDithers[r.IntN(2)], 1)
			}
		}
	})
}

func TestAtRandomIsUnbiased(t *testing.T) {
	// One rounding deviates by half a step at most, so this is five deviations of the mean.
	const seeds, tolerance = 2500, 0.05
	for _, code := range codes {
		r := rand.New(rand.NewPCG(18, uint64(code)))
		values := append(uniform(r, wire.CodeGroup, 0), uniform(r, wire.CodeGroup, -120)...)
		values = append(values, uniform(r, 20, 5)...)
		values = append(values, float32(math.Inf(1)))
		means := make([]float64, len(values)-1)
		for seed := range uint64(seeds) {
			// Callers' seeds are counters, any one of which may be all that changes.
			counters := [3]uint64{}
			counters[seed%3] = seed
			for i, x := range rounded(Best().Codec(code), values, AtRandom(counters[:]...))[:len(means)] {
				means[i] += float64(x) / seeds
			}
		}
		for i, mean := range means {
			require.InDelta(t, values[i], mean, tolerance*stepAt(code, values, i), "%v, value %d", code, i)
		}
	}
}

// If ranks rounded alike, the error of a sum would grow with their number and not with its root.
func TestNeighbouringSeedsRoundIndependently(t *testing.T) {
	const trials = 10000
	agreements := 0
	for block := range uint64(trials) {
		if AtRandom(block, 0).Start>>31 == AtRandom(block, 1).Start>>31 {
			agreements++
		}
	}
	require.InDelta(t, trials/2, agreements, 250)
}

func TestAddAndSubtractCombineWhatDecodeGives(t *testing.T) {
	eachCodec(t, func(t *testing.T, c *Codec, r *rand.Rand) {
		values, old := uniform(r, 200, 0), uniform(r, 200, 0)
		coded, sums, differences := encoded(c, float32Bytes(values), Nearest), float32Bytes(old), float32Bytes(old)
		c.Add(sums, coded)
		c.Subtract(differences, coded)
		for i, x := range rounded(c, values, Nearest) {
			require.Equal(t, math.Float32bits(old[i]+x), getInt[uint32](sums[4*i:]))
			require.Equal(t, math.Float32bits(old[i]-x), getInt[uint32](differences[4*i:]))
		}
	})
}

func TestCodecsRefuseLengthsThatDisagree(t *testing.T) {
	eachCodec(t, func(t *testing.T, c *Codec, _ *rand.Rand) {
		values, coded := make([]byte, groupBytes+1), make([]byte, c.code.Len(wire.CodeGroup))
		require.Panics(t, func() { c.Encode(coded[1:], values[1:], Nearest) })
		require.Panics(t, func() { c.Decode(values[1:], coded[1:]) })
		require.Panics(t, func() { c.Add(values, coded) })
	})
}

func TestCodecsDoNotAllocate(t *testing.T) {
	eachCodec(t, func(t *testing.T, c *Codec, r *rand.Rand) {
		values := variedGroups(r, 1000)
		coded := encoded(c, values, Nearest)
		require.Zero(t, testing.AllocsPerRun(3, func() {
			c.Encode(coded, values, AtRandom(1, 2, 3))
			for _, d := range decodings {
				d.run(c, values, coded)
			}
		}))
	})
}

func BenchmarkCodec(b *testing.B) {
	for _, code := range codes {
		for _, n := range []int{320, 65472} {
			benchmarkCodec(b, fmt.Sprint(code, "/", n), code, uniform(rand.New(rand.NewPCG(1, 2)), n, 0))
		}
		same := make([]float32, 65472)
		benchmarkCodec(b, fmt.Sprint(code, "/zeros"), code, same)
		for i := range same {
			same[i] = float32(math.NaN())
		}
		benchmarkCodec(b, fmt.Sprint(code, "/NaNs"), code, same)
	}
}

func benchmarkCodec(b *testing.B, name string, code wire.Code, floats []float32) {
	c, values := Best().Codec(code), float32Bytes(floats)
	coded := encoded(c, values, Nearest)
	b.Run(name+"/Encode", func(b *testing.B) {
		b.SetBytes(int64(len(values)))
		d := AtRandom(1)
		for b.Loop() {
			c.Encode(coded, values, d)
		}
	})
	for _, d := range decodings {
		b.Run(name+"/"+d.name, func(b *testing.B) {
			b.SetBytes(int64(len(values)))
			for b.Loop() {
				d.run(c, values, coded)
			}
		})
	}
}
