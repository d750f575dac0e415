package collective

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/wire"
)

func admit(l *Ledger, block int, ranks ...wire.Rank) Admission {
	var set wire.RankSet
	for _, r := range ranks {
		only := wire.Only(r)
		set.Add(&only)
	}
	return l.Admit(block, &set)
}

func TestLedgerCountsEachRankOnce(t *testing.T) {
	var l Ledger
	l.Reset(2, 100)
	for i, step := range []struct {
		ranks []wire.Rank
		want  Admission
		count int
	}{
		{[]wire.Rank{1}, Replace, 1},
		{[]wire.Rank{1}, Discard, 1},
		{[]wire.Rank{2, 99}, Merge, 3},
		{[]wire.Rank{3, 99}, Discard, 3},
		{[]wire.Rank{1, 2, 99}, Discard, 3},
		{[]wire.Rank{1, 2, 3, 4, 5}, Discard, 3},
		{[]wire.Rank{1, 2, 4, 99}, Replace, 4},
		{[]wire.Rank{3}, Merge, 5},
	} {
		require.Equal(t, step.want, admit(&l, 1, step.ranks...), "step %d", i)
		require.Equal(t, step.count, l.Count(1), "step %d", i)
	}
	require.True(t, l.Has(1, 99) && !l.Has(1, 5) && !l.Has(0, 99))
	l.Reset(4, 64)
	require.True(t, l.Count(1) == 0 && !l.Has(2, 1))
}

func TestLedgerAdmitsLoneRanksInAnyOrder(t *testing.T) {
	var l Ledger
	l.Reset(1, wire.MaxRanks)
	for i := range wire.MaxRanks {
		if r := wire.Rank(i * 40503); admit(&l, 0, r) == Discard {
			t.Fatalf("rank %d was discarded", r)
		}
	}
	require.Equal(t, wire.MaxRanks, l.Count(0))
}
