package collective

import (
	"encoding/binary"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/wire"
)

func TestOnlyPartialsThatTheEpochCouldHaveCutHaveALayout(t *testing.T) {
	agreed := newGrid(4, Terms{Datagram: 1472}, Geometry{})
	l := agreed.layout(SetupOperations, sum(10_000))
	valid := wire.Data{Label: l.label(wire.KindPartial, new(l.stripe(0)), 0, new(wire.Only(1)))}

	g := newGrids(4, Geometry{})
	_, ok := g.layoutOf(&valid, 0)
	require.False(t, ok, "there are no terms yet")
	g.agreed = agreed
	got, ok := g.layoutOf(&valid, 0)
	require.True(t, ok)
	require.Equal(t, l, got)

	for name, c := range map[string]struct {
		change func(*wire.Data)
		ok     bool
	}{
		"the last block":           {func(d *wire.Data) { d.Block = l.blocks - 1 }, true},
		"a block past the end":     {func(d *wire.Data) { d.Block = l.blocks }, false},
		"another width":            {func(d *wire.Data) { d.Width /= 2 }, false},
		"a frame of another width": {func(d *wire.Data) { d.Frame, d.Width = true, 4096 }, true},
		"a frame in the setup":     {func(d *wire.Data) { d.Frame, d.Operation = true, 0 }, false},
		"too far ahead":            {func(d *wire.Data) { d.Operation = maxInFlight + 1 }, false},
	} {
		d := valid
		c.change(&d)
		_, ok := g.layoutOf(&d, 0)
		require.Equal(t, c.ok, ok, name)
	}
}

func TestAnOfferedDatagramMustBeOneThatARankCanMeasure(t *testing.T) {
	g := newGrids(4, Geometry{})
	for datagram, unusable := range map[int32]bool{
		-1: true, wire.MinDatagram - 1: true, wire.MinDatagram: false, wire.MaxDatagram: false, wire.MaxDatagram + 1: true,
	} {
		d := wire.Data{Payload: binary.LittleEndian.AppendUint32(nil, uint32(datagram))}
		require.Equal(t, unusable, g.offersUnusableTerms(&d), datagram)
		d.Operation = 1
		require.False(t, g.offersUnusableTerms(&d), "only operation 0 has terms")
	}
}
