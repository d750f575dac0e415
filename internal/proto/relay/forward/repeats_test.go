package forward

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/wire"
)

func TestOnlyTheSameResultIsARepeat(t *testing.T) {
	var r repeats
	for _, again := range []bool{false, true} {
		for block := range wire.Block(rememberedResults) {
			require.Equal(t, again, r.note(resultID{token: 7, block: block}))
		}
	}
	for block := range wire.Block(8) {
		for _, other := range []resultID{{8, 0, block, 0}, {7, 1, block, 0}, {7, 0, block + rememberedResults, 0}, {7, 0, block, 1}} {
			require.False(t, r.note(other))
		}
	}
}
