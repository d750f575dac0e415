package segment

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

func TestSegmentsInReverseOrderMakeTheirFrame(t *testing.T) {
	const size, datagram = 2, 200
	var pool packet.Pool
	var e Encoder
	var r Reassembler
	for length := 1; length < 3*datagram; length++ { // so the trailer meets a segment's end in every way
		f := pool.Get(&wire.Label{
			Kind: wire.KindResult, Width: uint32(length), Frame: true, Ranks: wire.Only(0),
			Signature: wire.Signature{Collective: wire.AllReduce, Type: wire.Uint8, Op: wire.Sum, Count: 1 << 40},
		}, length)
		for i := range f.Payload {
			f.Payload[i] = byte(length + i)
		}
		content := f.HeaderLen(size, 0) + length + 1
		count := Count(content, datagram)
		for i := count - 1; i >= 0; i-- {
			b := e.Encode(nil, &wire.Segment{Seq: wire.Seq(i), Index: i, Count: count, Length: content}, f, new(wire.HopHeader), size)
			require.LessOrEqual(t, len(b), datagram)
			var s wire.Segment
			require.NoError(t, s.Parse(b))
			got, err := r.Add(&s, &pool, nil, new(wire.Data))
			require.NoError(t, err)
			require.Equal(t, i == 0, got != nil)
			if got != nil {
				require.Equal(t, f.Payload, got.Payload)
				got.Release()
			}
		}
		f.Release()
	}
	require.Zero(t, pool.Held())
}

func TestAFullReassemblerAdmitsOnlyWhatItHasBegun(t *testing.T) {
	const frames = maxUnfinished / wire.MaxFrame
	var pool packet.Pool
	var r Reassembler
	of := func(frame, index int) *wire.Segment {
		return &wire.Segment{Seq: wire.Seq(2*frame + index), Index: index, Count: 2, Length: wire.MaxFrame}
	}
	for i := range frames {
		require.True(t, r.Admits(of(i, 0)))
		_, err := r.Add(of(i, 0), &pool, nil, nil)
		require.NoError(t, err)
	}
	require.False(t, r.Admits(of(frames, 0)))
	require.True(t, r.Admits(of(0, 1)))
	r.Close()
	require.Zero(t, pool.Held())
	require.True(t, r.Admits(of(frames, 0)))
}
