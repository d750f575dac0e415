package backlog

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/hop/segment"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

func TestABacklogServesByLevelJobAndClass(t *testing.T) {
	var b Backlog
	var pool packet.Pool
	push := func(job wire.Token, level uint8, class Class) *packet.Fragment {
		f := pool.Get(&wire.Label{}, 0)
		defer f.Release()
		f.Token, f.Level = job, level
		b.Push(f, class)
		return f
	}
	partial, result, other := push(1, 0, Partials), push(1, 0, Results), push(2, 3, Partials)
	require.EqualValues(t, 1<<0|1<<3, b.Levels())
	require.Same(t, result, *b.Next(AllLevels, Partials).At(0))
	b.EndTurn()
	require.Same(t, other, *b.Next(AllLevels, Partials).At(0))
	require.Zero(t, b.Next(1<<3, Results).Len())
	require.Zero(t, b.Next(1<<2, Partials).Len())

	b.Pop(b.Next(1<<0, Partials)).Release()
	b.Forget(2)
	require.Same(t, partial, *b.Next(AllLevels, Partials).At(0))
	require.Equal(t, []int{1, 1, emptyJobBytes}, []int{b.len, pool.Held(), b.Spare()})
	b.Trim()
	require.Zero(t, b.Spare())
}

func TestAFrameCountsUntilItsLastSegment(t *testing.T) {
	var b Backlog
	var pool packet.Pool
	frame := pool.Get(&wire.Label{Kind: wire.KindPartial, Frame: true}, 100)
	frame.Level = 2
	b.Push(frame, ClassOf(frame))
	frame.Release()
	require.Equal(t, 1, b.Frames())
	b.BeginCut(b.Next(AllLevels, Partials), 3)
	for i := range uint16(3) {
		require.Equal(t, []int{1, 0, 1 << 2}, []int{b.Len(), b.Frames(), int(b.Levels())})
		f, part := b.NextSegment()
		require.Equal(t, segment.Part{Index: i, Count: 3}, part)
		f.Release()
	}
	require.Zero(t, b.Len()+pool.Held())
}
