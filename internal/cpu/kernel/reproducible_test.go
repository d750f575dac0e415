package kernel

import (
	"bytes"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/wire"
)

// eachTally runs a subtest for every kernel that sums in tallies.
func eachTally(t *testing.T, test func(*testing.T, *Kernel, wire.Type, wire.Op)) {
	for _, s := range supported {
		for typ := wire.Float16; typ <= wire.Float64; typ++ {
			for _, op := range []wire.Op{wire.Sum, wire.Avg} {
				t.Run(fmt.Sprintf("%s/%v/%v", s.Name(), typ, op), func(t *testing.T) { test(t, s.Reproducible(typ, op), typ, op) })
			}
		}
	}
}

// mergeAtRandom merges the ranks' raw values in a random order and a random tree.
func mergeAtRandom(r *rand.Rand, k *Kernel, ranks [][]byte) []byte {
	var partials [][]byte
	for _, i := range r.Perm(len(ranks)) {
		if len(partials) == 0 || r.IntN(3) == 0 {
			partials = append(partials, make([]byte, len(ranks[i])*k.growth))
			k.Load(partials[len(partials)-1], ranks[i])
		} else {
			k.MergeRaw(partials[r.IntN(len(partials))], ranks[i])
		}
	}
	for ; len(partials) > 1; partials = partials[1:] {
		k.Merge(partials[1+r.IntN(len(partials)-1)], partials[0])
	}
	return partials[0]
}

func reduceAtRandom(r *rand.Rand, k *Kernel, ranks [][]byte) []byte {
	wide := mergeAtRandom(r, k, ranks)
	k.Finish(wide[:len(ranks[0])], wide, len(ranks))
	return wide[:len(ranks[0])]
}

// awkward returns finite values for each rank. An element's values lie within a random number of
// binades below a random one, and many have few bits, which makes ties, or cancel an earlier one.
func awkward(r *rand.Rand, t wire.Type, ranks, count int) [][]byte {
	l, all := layouts[t], make([][]byte, ranks)
	for range count {
		top, spread := r.IntN(1<<l.exponent-1), 1+r.IntN([]int{3, l.fraction + 6, 3 * l.fraction}[r.IntN(3)])
		if r.IntN(8) == 0 {
			top = []int{1, 1<<l.exponent - 2}[r.IntN(2)]
		}
		values := make([]uint64, ranks)
		for i := range values {
			fraction := r.Uint64() >> (64 - l.fraction + r.IntN(2)*r.IntN(l.fraction))
			values[i] = uint64(max(top-r.IntN(spread), 0))<<l.fraction | fraction | l.sign()*r.Uint64N(2)
			if i > 0 && r.IntN(4) == 0 {
				values[i] = values[r.IntN(i)] ^ l.sign() ^ r.Uint64N(2)
			}
			all[i] = append(all[i], pack(t, values[i])...)
		}
	}
	return all
}

func TestTalliesDoNotDependOnOrderOrSet(t *testing.T) {
	eachTally(t, func(t *testing.T, k *Kernel, typ wire.Type, op wire.Op) {
		r := rand.New(rand.NewPCG(uint64(typ), 1))
		for _, n := range []int{1, 2, 3, 8, 33} {
			ranks := awkward(r, typ, n, 200)
			for i := range ranks {
				ranks[i] = append(ranks[i], mixed(r, typ, 101)...)
			}
			defined := Scalar().Reproducible(typ, op).Among(n)
			partial, result := mergeAtRandom(r, defined, ranks), reduceAtRandom(r, defined, ranks)
			for range 5 {
				require.Equal(t, partial, mergeAtRandom(r, k.Among(n), ranks), "%d ranks", n)
				require.Equal(t, result, reduceAtRandom(r, k.Among(n), ranks), "%d ranks", n)
			}
		}
	})
}

// precise holds any sum of float64 exactly.
func precise(x float64) *big.Float { return new(big.Float).SetPrec(2300).SetFloat64(x) }

// plainBound is what plain summation promises in any order: (n-1)u times the sum of the magnitudes, in
// the wide type, then one more rounding where there is a division or a narrowing.
func plainBound(t wire.Type, op wire.Op, n int, sum, magnitudes *big.Float) *big.Float {
	l := layouts[t]
	bound := precise(math.Ldexp(float64(n-1), -layouts[wideType(t)].fraction-1))
	bound.Mul(bound, magnitudes)
	if op == wire.Sum && t == wideType(t) {
		return bound
	}
	last := precise(0).Abs(sum)
	bound.Add(bound, last.SetMantExp(last.Add(last, bound), -l.fraction-1))
	if op == wire.Avg {
		underflow := precise(l.value(1))
		bound.Add(bound, underflow.Mul(underflow, precise(float64(n)/2)))
	}
	return bound
}

func TestErrorIsWithinThePlainBound(t *testing.T) {
	eachTally(t, func(t *testing.T, k *Kernel, typ wire.Type, op wire.Op) {
		r, l := rand.New(rand.NewPCG(uint64(typ), 2)), layouts[typ]
		for n, count := range map[int]int{1: 100, 2: 2000, 3: 1000, 4: 300, 8: 300, 100: 30} {
			ranks := awkward(r, typ, n, count)
			result := reduceAtRandom(r, k.Among(n), ranks)
			for i := range count {
				sum, magnitudes := precise(0), precise(0)
				for _, raw := range ranks {
					x := l.value(element(typ, raw, i))
					sum.Add(sum, precise(x))
					magnitudes.Add(magnitudes, precise(math.Abs(x)))
				}
				got, bound := precise(l.value(element(typ, result, i))), plainBound(typ, op, n, sum, magnitudes)
				if got.IsInf() {
					require.Equal(t, sum.Sign(), got.Sign())
					require.Positive(t, bound.Add(bound, sum.Abs(sum)).Cmp(precise(l.value(l.inf()-1))), "overflow without cause")
					continue
				}
				if op == wire.Avg {
					got.Mul(got, precise(float64(n)))
				}
				if miss := precise(0).Sub(got, sum); miss.Abs(miss).Cmp(bound) > 0 {
					t.Fatalf("%d ranks, element %d: got %.20g, want %.20g within %.5g", n, i, got, sum, bound)
				}
			}
		}
	})
}

// specified works out a result from the words of docs/reproducible.md: each value is cut towards zero
// at the foot of the low bin, and the sum, or its quotient, is rounded.
func specified(t wire.Type, values []float64, divisor int) float64 {
	l, width := layouts[wideType(t)], map[int]int{4: 13, 8: 45}[t.WideSize()]
	smallest, level := 1-l.bias()-l.fraction, 1
	for _, x := range values {
		_, exponent := math.Frexp(x)
		if x != 0 {
			level = max(level, (exponent-1-smallest)/width)
		}
	}
	foot, sum := smallest+width*(level-2), new(big.Int)
	for _, x := range values {
		units, _ := new(big.Float).SetMantExp(big.NewFloat(x), -foot).Int(nil)
		sum.Add(sum, units)
	}
	quotient := precise(0).SetInt(sum)
	quotient.SetMantExp(quotient, foot).Quo(quotient, precise(float64(divisor)))
	narrow, _ := quotient.Float32()
	wide, _ := quotient.Float64()
	return map[wire.Type]float64{
		wire.Float16:  float64(FromFloat16(ToFloat16(narrow))),
		wire.BFloat16: float64(FromBFloat16(ToBFloat16(narrow))),
		wire.Float32:  float64(narrow),
		wire.Float64:  wide,
	}[t]
}

func TestResultsAreAsSpecified(t *testing.T) {
	eachTally(t, func(t *testing.T, k *Kernel, typ wire.Type, op wire.Op) {
		r, l := rand.New(rand.NewPCG(uint64(typ), 3)), layouts[typ]
		for _, n := range []int{1, 3, 4, 7, 20} {
			ranks := awkward(r, typ, n, 500)
			result, divisor := reduceAtRandom(r, k, ranks), map[wire.Op]int{wire.Sum: 1, wire.Avg: n}[op]
			for i := range 500 {
				var values []float64
				for _, raw := range ranks {
					values = append(values, l.value(element(typ, raw, i)))
				}
				if want, got := specified(typ, values, divisor), l.value(element(typ, result, i)); got != want {
					t.Fatalf("%x: got %x, want %x", values, got, want)
				}
			}
		}
	})
}

func TestTalliesOfSpecialValues(t *testing.T) {
	eachTally(t, func(t *testing.T, k *Kernel, typ wire.Type, op wire.Op) {
		l, r := layouts[typ], rand.New(rand.NewPCG(4, 4))
		minus, inf, nan, one := l.sign(), l.inf(), l.inf()|l.quiet(), uint64(l.bias())<<l.fraction
		largest := inf - 1
		for _, c := range []struct {
			values   []uint64
			sum, avg uint64
		}{
			{[]uint64{minus}, minus, minus},
			{[]uint64{minus, minus}, minus, minus},
			{[]uint64{minus, minus, minus}, minus, minus},
			{[]uint64{minus, 0, minus}, 0, 0},
			{[]uint64{one, minus | one, minus}, 0, 0},
			{[]uint64{minus | 1, 0, 0}, minus | 1, minus},
			{[]uint64{1, 2, 3}, 6, 2},
			{[]uint64{1, 1, 0, 0}, 2, 0},
			{[]uint64{3, 3, 0, 0}, 6, 2},
			{[]uint64{largest, largest, largest}, inf, largest},
			{[]uint64{largest, largest, minus | largest, 0}, largest, largest - 2<<l.fraction},
			{[]uint64{inf, minus | largest, inf}, inf, inf},
			{[]uint64{minus | inf, largest, largest}, minus | inf, minus | inf},
			{[]uint64{inf, minus | inf}, nan, nan},
			{[]uint64{inf, one, minus | inf}, nan, nan},
			{[]uint64{minus | inf | 1}, nan, nan},
			{[]uint64{inf | 1, minus | nan | 2}, nan, nan},
			{[]uint64{inf, minus | nan | 5, one}, nan, nan},
		} {
			var ranks [][]byte
			for _, v := range c.values {
				ranks = append(ranks, bytes.Repeat(pack(typ, v), 9))
			}
			want := bytes.Repeat(pack(typ, map[wire.Op]uint64{wire.Sum: c.sum, wire.Avg: c.avg}[op]), 9)
			require.Equal(t, want, reduceAtRandom(r, k.Among(len(ranks)), ranks), "%x", c.values)
		}
	})
}

// Values with every bit set, at every exponent, fill the sums as far as they can be filled.
func TestTheLargestGroupDoesNotOverflowATally(t *testing.T) {
	eachTally(t, func(t *testing.T, k *Kernel, typ wire.Type, op wire.Op) {
		l := layouts[typ]
		values := []uint64{l.inf(), l.sign() | l.inf(), l.inf() | l.quiet()}
		for bits := uint64(1)<<l.fraction - 1; bits < l.inf(); bits += 1 << l.fraction {
			values = append(values, bits, l.sign()|bits)
		}
		raw := pack(typ, values...)
		wide := make([]byte, len(raw)*k.growth)
		k.Load(wide, raw)
		for range 16 {
			k.Merge(wide, bytes.Clone(wide))
		}
		k.Finish(raw, wide, 1<<16)
		for i, v := range values {
			want := l.value(v)
			if op == wire.Sum {
				want *= 1 << 16
				if math.Abs(want) > l.value(l.inf()-1) {
					want *= math.Inf(1)
				}
			}
			if got := l.value(element(typ, raw, i)); got != want && !(math.IsNaN(got) && math.IsNaN(want)) {
				t.Fatalf("65,536 times %x: got %x, want %x", l.value(v), got, want)
			}
		}
	})
}

func TestTwoRanksGetTheIEEESum(t *testing.T) {
	eachTally(t, func(t *testing.T, k *Kernel, typ wire.Type, op wire.Op) {
		if op != wire.Sum {
			return
		}
		r := rand.New(rand.NewPCG(5, 5))
		ranks := awkward(r, typ, 2, 5003)
		want := reduceAtRandom(r, Scalar().For(typ, op), ranks)
		for range 8 {
			require.Equal(t, want, reduceAtRandom(r, k.Among(2), ranks))
		}
	})
}

// A partial comes off the network, so any bytes must give the same bytes everywhere, and touch no others.
func TestAnyTallyOfAnyLengthMatchesScalar(t *testing.T) {
	eachTally(t, func(t *testing.T, k *Kernel, typ wire.Type, op wire.Op) {
		r, defined := rand.New(rand.NewPCG(6, 6)), Scalar().Reproducible(typ, op)
		for count := range 70 {
			raw, wide := count*typ.Size(), count*typ.ExactSize()
			for i, c := range calls(typ) {
				sizes := [][2]int{{wide, raw}, {wide, wide}, {wide, raw}, {raw, wide}}[i]
				got, offset := mixed(r, wideType(typ), 6*count+32), r.IntN(32)
				want := slices.Clone(got)
				c.run(k, got[offset:][:sizes[0]], got[len(got)-sizes[1]:])
				c.run(defined, want[offset:][:sizes[0]], want[len(want)-sizes[1]:])
				require.Equal(t, want, got, "%s of %d elements", c.name, count)
			}
		}
	})
}

func TestReproducibleKernelsKeepTheContract(t *testing.T) {
	eachTally(t, func(t *testing.T, k *Kernel, typ wire.Type, _ wire.Op) {
		require.Equal(t, typ.ExactSize(), k.growth*typ.Size())
		wide, other, raw := make([]byte, 9*typ.ExactSize()), make([]byte, 9*typ.ExactSize()), make([]byte, 9*typ.Size())
		require.Panics(t, func() { k.Merge(wide[typ.WideSize():], other[typ.WideSize():]) })
		require.Panics(t, func() { k.Load(wide[k.growth:], raw[1:]) })
		for _, k := range []*Kernel{k, k.Among(2)} {
			require.Zero(t, testing.AllocsPerRun(10, func() {
				k.Load(wide, raw)
				k.MergeRaw(wide, raw)
				k.Merge(wide, other)
				k.Finish(raw, wide, 2)
			}))
		}
	})
	require.Same(t, Best().For(wire.Float32, wire.Min), Best().Reproducible(wire.Float32, wire.Min))
	require.Same(t, Best().For(wire.Int8, wire.Prod), Best().Reproducible(wire.Int8, wire.Prod))
	require.PanicsWithValue(t, "kernel: Prod on float32 cannot be reproducible", func() { Best().Reproducible(wire.Float32, wire.Prod) })
}

// BenchmarkTally times each method on a batch of normally distributed values, in bytes of their raw form.
func BenchmarkTally(b *testing.B) {
	const count = 5000
	r := rand.New(rand.NewPCG(7, 7))
	for _, s := range supported {
		for _, typ := range []wire.Type{wire.BFloat16, wire.Float32, wire.Float64} {
			var raw []byte
			for range count {
				x := r.NormFloat64()
				bits := map[int]uint64{2: uint64(ToBFloat16(float32(x))), 4: uint64(math.Float32bits(float32(x))), 8: math.Float64bits(x)}
				raw = append(raw, pack(typ, bits[typ.Size()])...)
			}
			k, result := s.Reproducible(typ, wire.Avg), make([]byte, len(raw))
			wide, other := make([]byte, count*typ.ExactSize()), make([]byte, count*typ.ExactSize())
			k.Load(other, raw)
			for i, c := range calls(typ) {
				args := [][2][]byte{{wide, raw}, {wide, other}, {wide, raw}, {result, other}}[i]
				b.Run(fmt.Sprintf("%s/%v/%s", s.Name(), typ, c.name), func(b *testing.B) {
					b.SetBytes(int64(len(raw)))
					for b.Loop() {
						c.run(k, args[0], args[1])
					}
				})
			}
		}
	}
}

func TestTheDocumentedExample(t *testing.T) {
	k, wide := Best().Reproducible(wire.Float32, wire.Sum), make([]byte, 12)
	k.Load(wide, pack(wire.Float32, uint64(math.Float32bits(1))))
	k.MergeRaw(wide, pack(wire.Float32, uint64(math.Float32bits(-0x1p-20))))
	page, err := os.ReadFile("../../../docs/reproducible.md")
	require.NoError(t, err)
	require.Contains(t, string(page), fmt.Sprintf("stored as `% x`", wide))
}
