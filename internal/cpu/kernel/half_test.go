package kernel

import (
	"encoding/binary"
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/wire"
)

var halfTypes = map[wire.Type]halfFormat{
	wire.Float16:  {FromFloat16, ToFloat16},
	wire.BFloat16: {FromBFloat16, ToBFloat16},
}

func TestEveryHalfWidensExactlyAndComesBack(t *testing.T) {
	for typ, h := range halfTypes {
		l, all := layouts[typ], make([]uint64, 1<<16)
		var want []byte
		for bits := range uint64(1 << 16) {
			f, back := h.from(uint16(bits)), bits
			requireFloat(t, wire.Float32, l.value(bits), uint64(math.Float32bits(f)), bits)
			if l.isNaN(bits) {
				back |= l.quiet()
			}
			if got := h.to(f); uint64(got) != back {
				t.Fatalf("%v %#x came back as %#x", typ, bits, got)
			}
			all[bits], want = bits, binary.LittleEndian.AppendUint32(want, math.Float32bits(f))
		}
		for _, s := range supported {
			got := make([]byte, len(want))
			s.For(typ, wire.Sum).Load(got, pack(typ, all...))
			require.Equal(t, want, got, "%s %v", s.Name(), typ)
		}
	}
}

// roundings lists float32 inputs and the halves that they must become.
type roundings struct {
	layout
	wide []byte
	want []uint64
}

// add records a positive input, and its negative.
func (r *roundings) add(input uint32, want uint64) {
	r.wide = binary.LittleEndian.AppendUint32(r.wide, input)
	r.wide = binary.LittleEndian.AppendUint32(r.wide, input|1<<31)
	r.want = append(r.want, want, want|r.sign())
}

// addTies records, for every two neighbouring halves, the three float32s nearest to ranks times
// their midpoint. That product is exact in float64, so comparing with it says which way to round.
func (r *roundings) addTies(ranks int) {
	for below := range r.inf() {
		tie := (r.magnitude(below) + r.magnitude(below+1)) / 2 * float64(ranks)
		if tie >= math.MaxFloat32 {
			return
		}
		nearest := math.Float32bits(float32(tie))
		for input := nearest - 1; input <= nearest+1; input++ {
			want := below
			if v := float64(math.Float32frombits(input)); v > tie || v == tie && below%2 == 1 {
				want++
			}
			r.add(input, want)
		}
	}
}

func (r *roundings) check(t *testing.T, typ wire.Type, op wire.Op, ranks int) {
	for _, s := range supported {
		raw := make([]byte, len(r.wide)/2)
		s.For(typ, op).Finish(raw, r.wide, ranks)
		for i, want := range r.want {
			if got := uint64(binary.LittleEndian.Uint16(raw[2*i:])); got != want {
				t.Fatalf("%s %v %v of %#x over %d ranks: got %#x, want %#x",
					s.Name(), typ, op, element(wire.Float32, r.wide, i), ranks, got, want)
			}
		}
	}
}

func TestNarrowingRoundsToNearestEven(t *testing.T) {
	for typ := range halfTypes {
		r := roundings{layout: layouts[typ]}
		r.addTies(1)
		r.add(1, 0)
		r.add(math.Float32bits(math.MaxFloat32), r.inf())
		r.add(0x7f800000, r.inf())
		r.add(0x7f800001, r.inf()|r.quiet()) // cutting off its payload would make this NaN infinite
		r.add(0x7fffffff, r.sign()-1)        // and rounding this one would make it zero
		r.check(t, typ, wire.Sum, 1)
	}
}

// The large counts are those at which a float32 quotient can be rounded onto a tie.
func TestAvgOfHalvesRoundsOnce(t *testing.T) {
	for typ := range halfTypes {
		for _, ranks := range []int{1, 3, 8, 12345, 65535, maxRanks - 1} {
			r := roundings{layout: layouts[typ]}
			r.addTies(ranks)
			r.add(0, 0)
			r.add(1, 0)
			r.add(0x7f800000, r.inf())
			r.check(t, typ, wire.Avg, ranks)
		}
	}
}
