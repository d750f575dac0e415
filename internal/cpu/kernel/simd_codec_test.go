package kernel

import (
	"bytes"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/wire"
)

var decodings = []struct {
	name string
	run  func(c *Codec, values, coded []byte)
}{{"Decode", (*Codec).Decode}, {"Add", (*Codec).Add}, {"Subtract", (*Codec).Subtract}}

// variedGroups returns n values in groups of every kind that a vector loop takes or stops at.
func variedGroups(r *rand.Rand, n int) (values []byte) {
	for len(values) < 4*n {
		if r.IntN(6) == 0 {
			values = append(values, mixed(r, wire.Float32, wire.CodeGroup)...)
			continue
		}
		exponents := []int{-200, r.IntN(277) - 149, -100, -99, 100, 101, 0}
		values = append(values, float32Bytes(uniform(r, wire.CodeGroup, exponents[r.IntN(len(exponents))]))...)
	}
	return values[:4*n]
}

// fenced copies content to the given offset between guard bytes.
func fenced(content []byte, offset int) (whole, inside []byte) {
	whole = slices.Concat(emptyFence[:widestVector+offset], content, emptyFence[:widestVector])
	return whole, whole[widestVector+offset:][:len(content)]
}

func requireEncodesLikeScalar(t *testing.T, c *Codec, values []byte, d Dither, offset int) {
	t.Helper()
	want, _ := fenced(encoded(Scalar().Codec(c.code), values, d), offset)
	got, coded := fenced(bytes.Repeat([]byte{guard}, c.code.Len(len(values)/4)), offset)
	_, values = fenced(values, offset/2)
	c.Encode(coded, values, d)
	require.Equal(t, want, got, "Encode of %d values at offset %d", len(values)/4, offset)
}

func requireDecodesLikeScalar(t *testing.T, c *Codec, old, coded []byte, offset int) {
	t.Helper()
	_, coded = fenced(coded, offset/2)
	for _, d := range decodings {
		want, wantValues := fenced(old, offset)
		got, gotValues := fenced(old, offset)
		d.run(Scalar().Codec(c.code), wantValues, coded)
		d.run(c, gotValues, coded)
		if d.name != "Decode" && !bytes.Equal(want, got) {
			settleNaNs(call{dst: wire.Float32}, wire.Sum, wantValues)
			settleNaNs(call{dst: wire.Float32}, wire.Sum, gotValues)
		}
		require.Equal(t, want, got, "%s of %d values at offset %d", d.name, len(old)/4, offset)
	}
}

func TestCodecsMatchScalarAtEveryLengthAndAlignment(t *testing.T) {
	eachCodec(t, func(t *testing.T, c *Codec, r *rand.Rand) {
		for n := range 5*wire.CodeGroup + 1 {
			values, d := variedGroups(r, n), Dither{r.Uint32(), r.Uint32()}
			requireEncodesLikeScalar(t, c, values, d, r.IntN(widestVector))
			requireDecodesLikeScalar(t, c, variedGroups(r, n), encoded(c, values, d), r.IntN(widestVector))
		}
	})
}

// The largest value is in each lane in turn, and on either side of where its scale steps up or stops being ordinary.
func TestEncodersFindTheScaleThatScalarDoes(t *testing.T) {
	eachCodec(t, func(t *testing.T, c *Codec, r *rand.Rand) {
		for _, edge := range []float32{0x1.fcp-101, 0x1p-100, 1, 0x1.04p0, 0x1p100} {
			for place := range wire.CodeGroup {
				values := uniform(r, wire.CodeGroup, math.Ilogb(float64(edge))-1)
				values[place] = math.Float32frombits(math.Float32bits(edge) + uint32(place%3) - 1 | r.Uint32()&sign32)
				requireEncodesLikeScalar(t, c, float32Bytes(values), AtRandom(r.Uint64()), 0)
			}
		}
	})
}

// FuzzCodecs takes any bytes both for a coded block and for values.
func FuzzCodecs(f *testing.F) {
	r := rand.New(rand.NewPCG(1, 2))
	f.Add(variedGroups(r, 200), r.Uint32(), r.Uint32())
	for _, s := range []scale{0, 1, leastOrdinary - 1, leastOrdinary, mostOrdinary, mostOrdinary + 1, hasSpecials - 1} {
		for _, flag := range []scale{0, hasSpecials} {
			f.Add(append(pack(wire.Uint16, uint64(s|flag)), mixed(r, wire.Uint8, 70)...), r.Uint32(), r.Uint32())
		}
	}
	f.Fuzz(func(t *testing.T, data []byte, start, step uint32) {
		data = data[:min(len(data), 4*groupBytes)]
		for _, code := range codes {
			n := 2 * len(data)
			for code.Len(n) > len(data) {
				n--
			}
			for _, s := range supported {
				requireDecodesLikeScalar(t, s.Codec(code), bytes.Repeat(data, 8)[:4*n], data[:code.Len(n)], 0)
				requireEncodesLikeScalar(t, s.Codec(code), data[:len(data)&^3], Dither{start, step}, 0)
			}
		}
	})
}
