package pattern

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/wire"
)

func decode(t wire.Type, data []byte, i int) float64 {
	var raw [8]byte
	copy(raw[:], data[i*t.Size():][:t.Size()])
	bits, spare := binary.LittleEndian.Uint64(raw[:]), 64-8*t.Size()
	switch {
	case bits == 0:
		return 0
	case t == wire.Float16:
		return math.Ldexp(float64(1024+bits&1023), int(bits>>10&31)-25) * (1 - 2*float64(bits>>15))
	case t == wire.BFloat16:
		return float64(math.Float32frombits(uint32(bits << 16)))
	case t == wire.Float32:
		return float64(math.Float32frombits(uint32(bits)))
	case t == wire.Float64:
		return math.Float64frombits(bits)
	case signed(t):
		return float64(int64(bits<<spare) >> spare)
	}
	return float64(bits)
}

// mismatches reduces the first elements of the inputs in float64, and counts those that are not as wanted.
func mismatches(t wire.Type, op wire.Op, ranks int, cases []Case) (n int) {
	for i := range 200 {
		result := decode(t, cases[0].Input.data, i)
		for _, c := range cases[1:] {
			x := decode(t, c.Input.data, i)
			switch op {
			case wire.Min:
				result = min(result, x)
			case wire.Max:
				result = max(result, x)
			case wire.Prod:
				result *= x
			default:
				result += x
			}
		}
		if op == wire.Avg {
			result /= float64(ranks)
		}
		if result == 0 || result != decode(t, cases[0].Want.data, i) {
			n++
		}
	}
	return n
}

func checkReduction(t *testing.T, typ wire.Type, op wire.Op, ranks int) {
	name := fmt.Sprint(op, " of ", typ, " on ", ranks)
	cases := make([]Case, ranks)
	for rank := range cases {
		cases[rank] = Reduce(typ, op, rank, ranks)
	}
	require.Zero(t, mismatches(typ, op, ranks, cases), name)
	for rank := range ranks - 1 {
		others := slices.Delete(slices.Clone(cases), rank, rank+1)
		assert.NotZero(t, mismatches(typ, op, ranks, others), "%s without %d", name, rank)
		assert.NotZero(t, mismatches(typ, op, ranks, append(others, cases[rank+1])), "%s with a stand-in for %d", name, rank)
		if op != wire.Min && op != wire.Max {
			assert.NotZero(t, mismatches(typ, op, ranks, append(slices.Clone(cases), cases[rank])), "%s with %d twice", name, rank)
		}
	}
}

func TestResultsAreExactAndShowEveryRank(t *testing.T) {
	for typ := wire.Int8; typ.Valid(); typ++ {
		for op := wire.Sum; op <= wire.Prod; op++ {
			if op.ValidFor(typ) {
				checkReduction(t, typ, op, 3)
			}
		}
	}
	for op := wire.Sum; op <= wire.Prod; op++ {
		checkReduction(t, wire.BFloat16, op, 1)
		checkReduction(t, wire.BFloat16, op, 12) // more ranks than the type has bits
	}
}

func TestWrongCountsElements(t *testing.T) {
	const count, block = 3*Period + 5, 350 * 4
	want := Reduce(wire.Float32, wire.Sum, 0, 8).Want
	buf := make([]byte, 4*count)
	assert.EqualValues(t, count, want.Wrong(buf, 9), "a buffer that was never written")

	want.Fill(buf, 9)
	assert.Zero(t, want.Wrong(buf, 9))
	assert.Equal(t, want.Bytes()[9*Stride%Period*4:][:4], buf[:4])
	assert.Greater(t, want.Wrong(buf, 10), int64(count*99/100), "the result of the round before")

	buf[0] ^= 1
	buf[1] ^= 1
	buf[len(buf)-1] ^= 0x80
	assert.EqualValues(t, 2, want.Wrong(buf, 9))

	want.Fill(buf, 9)
	copy(buf[100*block:], buf[:block])
	assert.InDelta(t, 350, want.Wrong(buf, 9), 2, "a block in the wrong place")
}

func TestCopiesTellRootsAndPlacesApart(t *testing.T) {
	c := Copy(wire.Int8, 2)
	assert.Zero(t, c.Want.Wrong(c.Input.Bytes(), 0))
	assert.EqualValues(t, Period, c.Want.Wrong(make([]byte, Period), 0))
	assert.Greater(t, c.Want.Wrong(Copy(wire.Int8, 1).Input.Bytes(), 0), int64(Period*9/10))
	assert.Zero(t, c.Want.From(Period).From(5).Wrong(c.Input.Bytes()[5:], 0))
	assert.Greater(t, c.Want.From(5).Wrong(c.Input.Bytes(), 0), int64(Period*9/10))
}
