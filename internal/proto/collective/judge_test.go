package collective

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// judging is the judge at rank 0 of four, after it and rank 1 have called a sum of one element, and rank 2 one of two.
// It returns the reduction of the first.
func judging(t *testing.T, faults *[]*wire.Fault) (*judge, *reduction) {
	l, usual := leading()
	l.Mismatched = func(_ packet.Time, f *wire.Fault) { *faults = append(*faults, f) }
	j := &judge{Config: l.Config, leader: l, deadline: packet.Never}
	usual.entered = true
	usual.ledger.admit(0, new(wire.Only(1)))
	require.False(t, j.compare(0, usual))

	g := newGrid(4, Terms{Datagram: wire.MinDatagram}, Geometry{})
	layout := g.layout(usual.number, sum(2))
	odd := l.begin(&layout, new(layout.stripe(0)))
	odd.ledger.admit(0, new(wire.Only(2)))
	require.True(t, j.compare(0, odd))
	require.Empty(t, *faults, "rank 3 has yet to call")
	return j, usual
}

func TestAMismatchIsReportedOnceAllHaveCalled(t *testing.T) {
	var faults []*wire.Fault
	j, usual := judging(t, &faults)
	usual.ledger.admit(0, new(wire.Only(3)))
	require.True(t, j.compare(1, usual))
	require.Len(t, faults, 1)
	require.Equal(t, []wire.Call{{Signature: sum(2), Ranks: []wire.Rank{2}}, {Signature: sum(1), Ranks: []wire.Rank{0, 1, 3}}}, faults[0].Calls)
}

func TestAMismatchIsReportedWithoutARankThatDoesNotCall(t *testing.T) {
	var faults []*wire.Fault
	j, _ := judging(t, &faults)
	j.expire(JudgeWait - 1)
	require.Empty(t, faults)
	j.expire(JudgeWait)
	require.Len(t, faults, 1)
	require.Equal(t, []wire.Rank{0, 1}, faults[0].Calls[1].Ranks)
	require.Equal(t, packet.Never, j.deadline)
}
