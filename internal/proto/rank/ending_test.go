package rank

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/join"
	"github.com/braid-collectives/braid/wire"
)

func TestADecisionMustMakeAValidTable(t *testing.T) {
	table := &join.Table{Cards: make([]wire.Card, wire.MaxRanks-1)}
	table.Cards[1].Nonce = 1
	member, a, b := table.Cards[1], wire.Card{Nonce: 2}, wire.Card{Nonce: 3}
	require.True(t, mayFollow(table, &wire.Decision{Gone: []wire.Rank{1}, Newcomers: []wire.Card{a, b}}))
	for name, d := range map[string]wire.Decision{
		"too many":            {Newcomers: []wire.Card{a, b}},
		"no such rank":        {Gone: []wire.Rank{0, wire.MaxRanks - 1}},
		"a member comes anew": {Gone: []wire.Rank{1}, Newcomers: []wire.Card{member}},
		"a newcomer twice":    {Gone: []wire.Rank{1}, Newcomers: []wire.Card{a, a}},
	} {
		require.False(t, mayFollow(table, &d), name)
	}
}
