package kernel

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/wire"
)

func TestFiniteSeesEachPlaceOfEachLength(t *testing.T) {
	for _, typ := range []wire.Type{wire.Float16, wire.BFloat16, wire.Float32} {
		l := layouts[typ]
		require.True(t, Finite(typ, nil))
		for n := 1; n*typ.Size() <= 144; n++ {
			// Of finite values, this has the most bits that could carry.
			background := slices.Repeat(pack(typ, l.sign()|(l.inf()-1)), n)
			for place := range n {
				for _, bits := range specials(typ) {
					raw := slices.Clone(background)
					copy(raw[place*typ.Size():], pack(typ, bits))
					if want := bits&l.inf() != l.inf(); Finite(typ, raw) != want {
						t.Fatalf("%v: Finite(%x) is not %v", typ, raw, want)
					}
				}
			}
		}
	}
}

func BenchmarkFinite(b *testing.B) {
	raw := make([]byte, 4*65472)
	b.SetBytes(int64(len(raw)))
	for b.Loop() {
		Finite(wire.Float32, raw)
	}
}
