package kernel

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/braid-collectives/braid/wire"
)

// eachKernel runs a subtest for every valid type and op of every given set.
func eachKernel(t *testing.T, sets []*Set, test func(*testing.T, *Kernel, wire.Type, wire.Op)) {
	for _, s := range sets {
		for typ := wire.Int8; typ.Valid(); typ++ {
			for op := wire.Sum; op <= wire.LastOp; op++ {
				if op.ValidFor(typ) {
					t.Run(fmt.Sprintf("%s/%v/%v", s.Name(), typ, op), func(t *testing.T) { test(t, s.For(typ, op), typ, op) })
				}
			}
		}
	}
}

func wideType(t wire.Type) wire.Type {
	if t.Size() != t.WideSize() {
		return wire.Float32
	}
	return t
}

func pack(t wire.Type, elements ...uint64) []byte {
	var b []byte
	for _, e := range elements {
		b = binary.LittleEndian.AppendUint64(b, e)[:len(b)+t.Size()]
	}
	return b
}

func element(t wire.Type, b []byte, i int) uint64 {
	var e [8]byte
	copy(e[:t.Size()], b[i*t.Size():])
	return binary.LittleEndian.Uint64(e[:])
}

// A layout describes a float type from its field widths alone, sharing nothing with the kernels.
type layout struct{ exponent, fraction int }

var layouts = map[wire.Type]layout{
	wire.Float16: {5, 10}, wire.BFloat16: {8, 7}, wire.Float32: {8, 23}, wire.Float64: {11, 52},
}

func (l layout) sign() uint64           { return 1 << (l.exponent + l.fraction) }
func (l layout) inf() uint64            { return l.sign() - 1<<l.fraction }
func (l layout) quiet() uint64          { return 1 << (l.fraction - 1) }
func (l layout) bias() int              { return 1<<(l.exponent-1) - 1 }
func (l layout) isNaN(bits uint64) bool { return bits&^l.sign() > l.inf() }

// magnitude decodes bits without a sign, taking infinity's for the next power of two.
func (l layout) magnitude(bits uint64) float64 {
	exponent, fraction := int(bits>>l.fraction), bits&(1<<l.fraction-1)
	if exponent > 0 {
		fraction |= 1 << l.fraction
	}
	return math.Ldexp(float64(fraction), max(exponent, 1)-l.bias()-l.fraction)
}

func (l layout) value(bits uint64) float64 {
	v := l.magnitude(bits &^ l.sign())
	switch {
	case l.isNaN(bits):
		return math.NaN()
	case bits&^l.sign() == l.inf():
		v = math.Inf(1)
	}
	if bits&l.sign() != 0 {
		return -v
	}
	return v
}

// specials returns the bit patterns at the edges of a type.
func specials(t wire.Type) []uint64 {
	top := uint64(1) << (8*t.Size() - 1)
	middle := uint64(1) << (4 * t.Size())
	edges := []uint64{0, 1, 2, 3, middle - 1, middle, middle + 1, middle >> 1, top - 2, top - 1}
	if l, ok := layouts[t]; ok {
		normal, one := uint64(1)<<l.fraction, uint64(l.bias())<<l.fraction
		edges = []uint64{
			0, 1, 3, normal - 1, normal, one - 1, one, one + 1, one + normal + l.quiet(),
			l.inf() - 1, l.inf(), l.inf() + 1, l.inf() | l.quiet(), top - 1,
		}
	}
	for _, e := range edges {
		edges = append(edges, e|top)
	}
	return edges
}

// mixed returns n elements, about half of them special and the rest random bits.
func mixed(r *rand.Rand, t wire.Type, n int) []byte {
	edges, elements := specials(t), make([]uint64, n)
	for i := range elements {
		elements[i] = r.Uint64()
		if r.IntN(2) == 0 {
			elements[i] = edges[r.IntN(len(edges))]
		}
	}
	return pack(t, elements...)
}

// pairs returns every pairing of two types' special values, and then random pairs.
func pairs(left, right wire.Type) (a, b []byte) {
	for _, x := range specials(left) {
		for _, y := range specials(right) {
			a, b = append(a, pack(left, x)...), append(b, pack(right, y)...)
		}
	}
	r := rand.New(rand.NewPCG(1, 2))
	return append(a, mixed(r, left, 2000)...), append(b, mixed(r, right, 2000)...)
}
