package ack

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/wire"
)

func TestBlocksAwaitTheirNumberingUntilOvertaken(t *testing.T) {
	var r SharedRuns
	for run := range wire.Seq(keptRuns + 1) {
		require.True(t, r.Accept(run*RunStep+2))
		require.False(t, r.Accept(run*RunStep+2))
		require.True(t, r.Accept(run*RunStep+5))
	}
	r.Mark(RunStep + 2)
	take := func(run wire.Seq) []any {
		mask, marked := r.Take(&wire.Numbering{Run: run * RunStep, Packets: 4})
		return []any{int(mask), marked}
	}
	require.Equal(t, []any{1 << 2, true}, take(1), "a block beyond the run's length is left out")
	require.Equal(t, []any{0, false}, take(1))
	require.Equal(t, []any{0, false}, take(0))
}

func TestOnlyAnnouncedSegmentsAreRenumbered(t *testing.T) {
	var r SharedRuns
	require.False(t, r.Renumber(&wire.Segment{Seq: RunStep}))
	r.Announce(&wire.Numbering{Run: RunStep, Packets: 2}, wire.Recipient{First: 700, QP: 3, AckNow: true})
	for i := range wire.Seq(2) {
		s := wire.Segment{Seq: RunStep + i}
		require.True(t, r.Renumber(&s))
		require.Equal(t, wire.Segment{Seq: 700 + i, QP: 3, AckNow: i == 1}, s)
	}
	require.False(t, r.Renumber(&wire.Segment{Seq: RunStep + 2}))
}
