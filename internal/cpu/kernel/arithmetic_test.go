package kernel

import (
	"math"
	"math/big"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/wire"
)

// expectInt works in unbounded integers, and wraps at the end.
func expectInt(t wire.Type, op wire.Op, a, b uint64) uint64 {
	modulus := new(big.Int).Lsh(big.NewInt(1), uint(8*t.Size()))
	value := func(bits uint64) *big.Int {
		v := new(big.Int).SetUint64(bits)
		if t <= wire.Int64 && v.Bit(8*t.Size()-1) == 1 {
			v.Sub(v, modulus)
		}
		return v
	}
	x, y := value(a), value(b)
	switch {
	case op == wire.Sum:
		x.Add(x, y)
	case op == wire.Prod:
		x.Mul(x, y)
	case op >= wire.BitAnd:
		return map[wire.Op]uint64{
			wire.BitAnd: a & b, wire.BitOr: a | b, wire.BitXor: a ^ b,
			wire.And: min(a, b, 1), wire.Or: min(max(a, b), 1), wire.Xor: min(a, 1) ^ min(b, 1),
		}[op]
	case (op == wire.Min) == (y.Cmp(x) < 0):
		x = y
	}
	return x.Mod(x, modulus).Uint64()
}

// expectFloat works in float64, which is wide enough that rounding again to float32 does no harm.
func expectFloat(op wire.Op, x, y float64) float64 {
	switch {
	case math.IsNaN(x) || math.IsNaN(y):
		return math.NaN()
	case op == wire.Min:
		return math.Min(x, y)
	case op == wire.Max:
		return math.Max(x, y)
	case op == wire.Prod:
		return x * y
	default:
		return x + y
	}
}

// requireFloat checks a float32 or float64, telling the zeros apart but not the NaNs.
func requireFloat(t *testing.T, typ wire.Type, want float64, got uint64, operands ...uint64) {
	bits := math.Float64bits(want)
	if typ == wire.Float32 {
		bits = uint64(math.Float32bits(float32(want)))
	}
	if l := layouts[typ]; bits != got && (!l.isNaN(bits) || !l.isNaN(got)) {
		t.Fatalf("operands %#x: got %#x, want %#x", operands, got, bits)
	}
}

func TestMergeMatchesReference(t *testing.T) {
	eachKernel(t, supported, func(t *testing.T, k *Kernel, typ wire.Type, op wire.Op) {
		checkMerge(t, k.Merge, wideType(typ), wideType(typ), op)
		checkMerge(t, k.MergeRaw, wideType(typ), typ, op)
	})
}

func checkMerge(t *testing.T, merge func(dst, src []byte), wide, other wire.Type, op wire.Op) {
	a, b := pairs(wide, other)
	merged := slices.Clone(a)
	merge(merged, b)
	for i := range len(a) / wide.Size() {
		x, y, got := element(wide, a, i), element(other, b, i), element(wide, merged, i)
		if wide.Float() {
			requireFloat(t, wide, expectFloat(op, layouts[wide].value(x), layouts[other].value(y)), got, x, y)
		} else if want := expectInt(wide, op, x, y); got != want {
			t.Fatalf("operands %#x, %#x: got %#x, want %#x", x, y, got, want)
		}
	}
}

func TestMinAndMaxCommuteAndGiveOneNaN(t *testing.T) {
	for _, s := range supported {
		for typ, nan := range map[wire.Type]uint64{wire.Float32: 0x7fc00000, wire.Float64: 0x7ff8000000000000} {
			for _, op := range []wire.Op{wire.Min, wire.Max} {
				a, b := pairs(typ, typ)
				ab := slices.Clone(a)
				s.For(typ, op).Merge(ab, b)
				s.For(typ, op).Merge(b, a)
				require.Equal(t, ab, b, "%s %v %v", s.Name(), typ, op)
				for i := range len(ab) / typ.Size() {
					if got := element(typ, ab, i); layouts[typ].isNaN(got) {
						require.Equal(t, nan, got, "%s %v %v", s.Name(), typ, op)
					}
				}
			}
		}
	}
}

func TestLoadThenFinishGivesTheInputBack(t *testing.T) {
	eachKernel(t, supported, func(t *testing.T, k *Kernel, typ wire.Type, op wire.Op) {
		want := specials(typ)
		wide, raw := make([]byte, len(want)*typ.WideSize()), make([]byte, len(want)*typ.Size())
		k.Load(wide, pack(typ, want...))
		if op == wire.Avg {
			k.Finish(raw, wide, 1)
		} else {
			k.Finish(raw, wide, 7)
		}
		for i, bits := range want {
			if l := layouts[typ]; typ.Float() && l.isNaN(bits) {
				require.True(t, l.isNaN(element(typ, raw, i)), "%#x", bits)
			} else if op >= wire.And {
				require.Equal(t, min(bits, 1), element(typ, raw, i))
			} else {
				require.Equal(t, bits, element(typ, raw, i))
			}
		}
	})
}

func TestAvgDivides(t *testing.T) {
	for _, s := range supported {
		for _, typ := range []wire.Type{wire.Float32, wire.Float64} {
			for _, ranks := range []int{1, 2, 3, 7, 49, 65535, maxRanks} {
				sums, _ := pairs(typ, typ)
				raw := make([]byte, len(sums))
				s.For(typ, wire.Avg).Finish(raw, sums, ranks)
				for i := range len(sums) / typ.Size() {
					sum := element(typ, sums, i)
					requireFloat(t, typ, layouts[typ].value(sum)/float64(ranks), element(typ, raw, i), sum, uint64(ranks))
				}
			}
		}
	}
}

// In float16, 2048 + 1 + 1 would stay at 2048 if each step were rounded.
func TestHalvesAreRoundedOnlyAtTheEnd(t *testing.T) {
	const one, large, largePlusTwo = 0x3c00, 0x6800, 0x6801
	for _, s := range supported {
		k, wide := s.For(wire.Float16, wire.Sum), make([]byte, 4)
		k.Load(wide, pack(wire.Float16, large))
		k.MergeRaw(wide, pack(wire.Float16, one))
		k.MergeRaw(wide, pack(wire.Float16, one))
		k.Finish(wide[:2], wide, 3)
		require.Equal(t, pack(wire.Float16, largePlusTwo), wide[:2], s.Name())
	}
}
