package hop

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

func TestFramesOfEveryLengthFitTheirSegments(t *testing.T) {
	plainAndSealed(t, func(t *testing.T, sealed bool) {
		d := newDuplex(t, sealed)
		for length := 1; length < 3*ethernet; length++ { // so the trailer meets a segment's end in every way
			d.a.queue(false, length)
		}
		d.a.queue(false, wire.MaxFrame-1, wire.MaxFrame)
		require.Zero(t, d.finish())
		require.Zero(t, d.a.port.Resent)
	})
}

func TestEachFrameArrivesOnceOnABadPath(t *testing.T) {
	plainAndSealed(t, func(t *testing.T, sealed bool) {
		for seed := range uint64(10) {
			r, d := rand.New(rand.NewPCG(seed, 0)), newDuplex(t, sealed)
			d.copies = func([]byte) int { return []int{0, 2, 1, 1, 1, 1, 1, 1}[r.IntN(8)] }
			d.late = func() bool { return r.IntN(4) == 0 }
			for _, length := range anyLengths(r, 40, 100_000) {
				if length < 100 { // a block between frames
					label := d.a.nextLabel(length, false)
					label.Frame = false
					d.a.give(d.a.pool.Copy(label, payloadOf(label.Block, length)))
				} else {
					d.a.queue(false, length)
				}
			}
			d.b.queue(false, 50_000)
			require.Zero(t, d.finish())
			require.NotZero(t, d.a.port.Resent)
		}
	})
}

func TestLostSegmentIsResentAlone(t *testing.T) {
	d, seen := newDuplex(t, false), 0
	d.copies = func([]byte) int {
		seen++
		return min(1, max(seen-3, 3-seen))
	}
	d.a.queue(false, 100_000)
	require.Zero(t, d.finish())
	require.EqualValues(t, 1, d.a.port.Resent)
}

func TestFrameWithNoRoomIsAcknowledgedAndThrownAway(t *testing.T) {
	d := newDuplex(t, false)
	d.b.keep = func(content *packet.Fragment) bool { return len(content.Payload) < 20_000 }
	d.a.queue(false, 10_000, 30_000, 10_000)
	d.quiesce()
	require.Equal(t, []wire.Block{0, 2}, d.b.got)
	require.Zero(t, d.a.port.Resent)
}

func TestSegmentsLetGoOfABorrowedPayload(t *testing.T) {
	d, tensor := newDuplex(t, false), slices.Clone(payloadOf(0, wire.MaxFrame))
	var borrowed packet.Borrowed
	d.a.give(d.a.pool.Borrow(d.a.nextLabel(len(tensor), false), tensor, &borrowed))
	d.copies = func([]byte) int { return 0 }
	d.step()
	borrowed.Return()
	clear(tensor)
	d.copies = func([]byte) int { return 1 }
	require.Zero(t, d.finish())
}

func TestUnfinishedFramesAreBoundedAndEndWithTheHop(t *testing.T) {
	const count, maxAssembling = 2, 16 << 20
	b, part := newDuplex(t, false).b, make([]byte, 10)
	first := func(i int) *wire.Segment {
		return &wire.Segment{Seq: b.First + wire.Seq(i*count), Count: count, Length: wire.MaxFrame, Part: part}
	}
	for i := range 2 * maxAssembling / wire.MaxFrame {
		content, err := b.Assemble(0, first(i), false, nil, new(wire.Data))
		require.NoError(t, err)
		require.Nil(t, content)
		require.Equal(t, i < maxAssembling/wire.MaxFrame, b.Expects(first(i)))
	}
	require.Equal(t, maxAssembling/wire.MaxFrame, b.pool.Held())
	b.Close()
	require.Zero(t, b.pool.Held())
}

func TestContentThatIsNoFrameOfTheSenderIsRefused(t *testing.T) {
	b := newDuplex(t, false).b
	ofRank := func(r wire.Rank) []byte {
		return wire.AppendTrailer(make([]byte, 100), 2, &wire.HopHeader{Sender: wire.Sender{Rank: r}}, frameLabel(0, 100, false))
	}
	for i, content := range [][]byte{ofRank(0), ofRank(1), ofRank(0)[1:], payloadOf(0, 500)} {
		f, err := b.Assemble(0, &wire.Segment{Seq: b.First + wire.Seq(i), Count: 1, Length: len(content), Part: content}, false, nil, new(wire.Data))
		require.Equal(t, [2]bool{i == 0, i == 0}, [2]bool{f != nil, err == nil})
		f.Release()
		require.Zero(t, b.pool.Held())
	}
}
