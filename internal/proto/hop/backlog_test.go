package hop

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

func TestABacklogServesByLevelJobAndClass(t *testing.T) {
	var b backlog
	var pool packet.Pool
	push := func(job wire.Token, level uint8, class int) *packet.Fragment {
		f := pool.Get(&wire.Label{}, 0)
		defer f.Release()
		f.Token, f.Level = job, level
		b.push(f, class)
		return f
	}
	partial, result, other := push(1, 0, partials), push(1, 0, results), push(2, 3, partials)
	require.EqualValues(t, 1<<0|1<<3, b.levels())
	require.Same(t, result, *b.next(allLevels, partials).At(0))
	b.turn++
	require.Same(t, other, *b.next(allLevels, partials).At(0))
	require.Zero(t, b.next(1<<3, results).Len())
	require.Zero(t, b.next(1<<2, partials).Len())

	b.pop(b.next(1<<0, partials)).Release()
	b.forget(2)
	require.Same(t, partial, *b.next(allLevels, partials).At(0))
	require.Equal(t, []int{1, 1, emptyJobBytes}, []int{b.len, pool.Held(), b.spare()})
	b.trim()
	require.Zero(t, b.spare())
}
