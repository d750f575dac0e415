package piece

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

func TestUnfinishedPacketsAreBounded(t *testing.T) {
	var r Reassembler
	add := func(now packet.Time, id, index int) []byte {
		return r.Add(now, &wire.Piece{ID: uint32(id), Length: 2, Count: 2, Index: index, Part: []byte{byte(index)}})
	}
	for id := range 2 * maxUnfinished {
		require.Nil(t, add(0, id, 0))
	}
	require.Len(t, r.unfinished, maxUnfinished)
	require.Equal(t, []byte{0, 1}, add(0, maxUnfinished, 1))
	require.Nil(t, add(0, maxUnfinished-1, 1), "the oldest have made room")
	add(2*timeout, -1, 0)
	require.Len(t, r.unfinished, 1)
}
