package aggregator

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/cpu/kernel"
	"github.com/braid-collectives/braid/wire"
)

var codes = []wire.Code{wire.CodeBF16, wire.CodeInt8, wire.CodeInt4}

// codedLabel is that of a full block, in datagrams with so much payload.
func codedLabel(code wire.Code, payload int) wire.Label {
	sig := wire.Signature{Collective: wire.AllReduce, Type: wire.Float32, Op: wire.Sum, Count: 1 << 20, Code: code}
	return wire.Label{Kind: wire.KindPartial, Signature: sig, Width: uint32(sig.Width(payload))}
}

func float32At(b []byte, i int) float64 {
	return float64(math.Float32frombits(binary.LittleEndian.Uint32(b[4*i:])))
}

// The delegates of like hosts do the same things in the same order. If they rounded alike too, the error of a sum
// would grow with their number and not with its root.
func TestTablesInStepRoundIndependently(t *testing.T) {
	const tables = 64
	for _, code := range codes {
		l, r, k := codedLabel(code, 1408), rand.New(rand.NewPCG(1, 2)), kernel.Best()
		width := int(l.Width)
		var partials [2][]byte
		want, got := make([]byte, 4*width), make([]byte, 4*width)
		for i := range partials {
			var values []byte
			for range width {
				values = binary.LittleEndian.AppendUint32(values, math.Float32bits((1+r.Float32())/float32(1+i*5000)))
			}
			partials[i] = make([]byte, code.Len(width))
			k.Codec(code).Encode(partials[i], values, kernel.Nearest)
			k.Codec(code).Add(want, partials[i])
		}
		errors, apart := make([]float64, width), 0.0
		emit := func(_ wire.Token, l *wire.Label, payload []byte) {
			k.Fold(l.Signature, got, payload, l.Wide, true)
			for i := range errors {
				off := float32At(got, i) - float32At(want, i)
				errors[i] += off
				apart += off * off
			}
		}
		for host := range tables {
			table := New(Config{Memory: 1 << 20, Emit: emit})
			for i, partial := range partials {
				l.Ranks = wire.Only(wire.Rank(2*host + i))
				table.Add(0, 0, &l, partial, len(partials))
			}
			table.Close()
		}
		together := 0.0
		for _, off := range errors {
			together += off * off
		}
		require.Positive(t, apart, code)
		require.Less(t, together/apart, 8.0, "%v: it is 1 on average, and %d in step", code, tables)
	}
}

func TestCodedSumsFillMostOfTheirSlots(t *testing.T) {
	for _, code := range codes {
		for _, payload := range []int{1408, 8904} {
			l := codedLabel(code, payload)
			sum := int(l.Width) * l.Signature.WideSize()
			require.Less(t, slotSizes[classOf(sum)], 2*sum, "%v in %d bytes", code, payload)
		}
	}
}
