package collective

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/wire"
)

func admit(l *ledger, block int, ranks ...wire.Rank) admission {
	var set wire.RankSet
	for _, r := range ranks {
		only := wire.Only(r)
		set.Add(&only)
	}
	return l.admit(block, &set)
}

func TestLedgerCountsEachRankOnce(t *testing.T) {
	var l ledger
	l.reset(2, 100)
	for i, step := range []struct {
		ranks []wire.Rank
		want  admission
		count int
	}{
		{[]wire.Rank{1}, replace, 1},
		{[]wire.Rank{1}, discard, 1},
		{[]wire.Rank{2, 99}, merge, 3},
		{[]wire.Rank{3, 99}, discard, 3},
		{[]wire.Rank{1, 2, 99}, discard, 3},
		{[]wire.Rank{1, 2, 3, 4, 5}, discard, 3},
		{[]wire.Rank{1, 2, 4, 99}, replace, 4},
		{[]wire.Rank{3}, merge, 5},
	} {
		require.Equal(t, step.want, admit(&l, 1, step.ranks...), "step %d", i)
		require.Equal(t, step.count, l.count(1), "step %d", i)
	}
	require.True(t, l.has(1, 99) && !l.has(1, 5) && !l.has(0, 99))
	l.reset(4, 64)
	require.True(t, l.count(1) == 0 && !l.has(2, 1))
}

func TestLedgerAdmitsLoneRanksInAnyOrder(t *testing.T) {
	var l ledger
	l.reset(1, wire.MaxRanks)
	for i := range wire.MaxRanks {
		if r := wire.Rank(i * 40503); admit(&l, 0, r) == discard {
			t.Fatalf("rank %d was discarded", r)
		}
	}
	require.Equal(t, wire.MaxRanks, l.count(0))
}
