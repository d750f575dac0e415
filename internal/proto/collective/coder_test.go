package collective

import (
	"encoding/binary"
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/cpu/kernel"
	"github.com/braid-collectives/braid/wire"
)

func TestTheLargestHalvesStayFiniteAndLargerSumsDoNot(t *testing.T) {
	for _, c := range []struct {
		wire.Type
		most, inf uint16
		sums      [3]float32
	}{
		{wire.Float16, 0x7bff, 0x7c00, [3]float32{65504, -65504, 70000}},
		{wire.BFloat16, 0x7f7f, 0x7f80, [3]float32{kernel.FromBFloat16(0x7f7f), -kernel.FromBFloat16(0x7f7f), float32(math.Inf(1))}},
	} {
		for i, want := range []uint16{c.most, 1<<15 | c.most, c.inf} {
			sig := wire.Signature{Collective: wire.AllReduce, Op: wire.Sum, Type: c.Type, Count: 1, Code: wire.CodeInt8}
			op, coded := &Operation{Dst: make([]byte, 2)}, make([]byte, sig.Code.Len(1))
			op.layout = layout{sig: sig, width: 1, per: 2}
			kernel.Best().Codec(sig.Code).Encode(coded, binary.LittleEndian.AppendUint32(nil, math.Float32bits(c.sums[i])), kernel.Nearest)
			(&coder{Config: &Config{Kernels: kernel.Best()}}).store(op, 0, 0, coded)
			require.Equal(t, want, binary.LittleEndian.Uint16(op.Dst), "%v of %v", c.Type, c.sums[i])
		}
	}
}
