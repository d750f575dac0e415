package aggregator

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/wire"
)

type spreads []time.Duration

func (*spreads) Wait() time.Duration       { return time.Millisecond }
func (s *spreads) Observe(d time.Duration) { *s = append(*s, d) }

func TestAPartialIsCutIntoItsBlocks(t *testing.T) {
	var emitted []string
	table := New(Config{Memory: 1 << 20, Emit: func(_ wire.Token, l *wire.Label, payload []byte) {
		emitted = append(emitted, fmt.Sprintf("%d %x", l.Block, payload))
	}})
	defer table.Close()
	sig := wire.Signature{Collective: wire.AllReduce, Type: wire.BFloat16, Op: wire.Sum, Count: 6}
	of := func(r wire.Rank) *wire.Label {
		return &wire.Label{Signature: sig, Width: 1, Block: 4, Ranks: wire.Only(r)}
	}
	oneAndTwo, first, seen := []byte{0x80, 0x3f, 0x00, 0x40}, of(1), new(spreads)

	table.Add(0, 0, first, oneAndTwo, 2)
	table.Add(0, 0, of(2), oneAndTwo, 2)
	table.AddBriefly(0, 0, first, oneAndTwo, 2, seen)
	table.AddBriefly(7, 0, of(2), oneAndTwo, 2, seen)
	table.Pass(0, first, oneAndTwo)
	require.Equal(t, []string{"4 00000040", "5 00008040", "4 00000040", "5 00008040", "4 803f", "5 0040"}, emitted)
	require.Equal(t, &spreads{7, 7}, seen)
	require.Equal(t, of(1), first, "the caller's label is left alone")
}
