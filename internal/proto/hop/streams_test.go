package hop

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/qos"
	"github.com/braid-collectives/braid/wire"
)

func TestFramesDoNotWaitForAStream(t *testing.T) {
	d := newDuplex(t, false)
	d.a.queue(false, 5000)
	d.finish()
	require.Empty(t, d.dials)

	d.a.queue(true, 5000)
	d.finish()
	require.Len(t, d.dials, 1)
	require.Zero(t, d.a.port.Streamed)

	d.a.queue(true, 5000)
	d.a.queue(false, 5000)
	d.a.queue(true, 5000)
	require.Zero(t, d.finish())
	require.Equal(t, [2]uint64{5, 2}, [2]uint64{d.a.port.Frames, d.a.port.Streamed})
}

func TestFramesGoRoundAStreamThatIsFull(t *testing.T) {
	d := newDuplex(t, false)
	d.a.port.StreamsFor = func(*Hop) int { return 2 }
	d.a.DialStreams(d.now)
	d.run(10 * ms)
	d.connections[0].full[0] = true
	d.a.queue(true, slices.Repeat([]int{64 << 10}, 20)...)
	d.run(200 * ms)
	require.InDelta(t, 17, len(d.b.got), 2)
	d.connections[0].full[0] = false
	require.Zero(t, d.finish())
}

func TestPolicyKeepsFramesOffStreamsUnlessItHasARate(t *testing.T) {
	for text, streamed := range map[string]uint64{"version 1\n": 0, "version 1\nrate 100mbit\n": 20} {
		policy, err := qos.Parse("policy", text, nil)
		require.NoError(t, err)
		d := connectedDuplex(t, false)
		d.a.port.Govern(policy)
		d.a.queue(true, slices.Repeat([]int{62_500}, 20)...)
		began := d.now
		require.Zero(t, d.finish())
		require.Equal(t, streamed, d.a.port.Streamed)
		if streamed > 0 {
			require.Greater(t, d.now-began, 90*ms, "they are paced")
		}
	}
}

func TestEachFrameInFlightIsRecalledOnce(t *testing.T) {
	d := connectedDuplex(t, false)
	d.connections[0].full[0], d.copies = true, func([]byte) int { return 0 }
	d.a.queue(true, 5000)
	d.a.queue(false, 5000, wire.MaxFrame, wire.MaxFrame, wire.MaxFrame)
	d.step()
	var recalled []wire.Block
	for range 2 {
		d.a.Recall(true, func(f *packet.Fragment) { recalled = append(recalled, f.Block) })
	}
	require.ElementsMatch(t, blocks(0, 4), recalled)
	d.a.Close()
	require.Zero(t, d.a.pool.Held())
}

func TestHopAcceptsOnlyItsOwnStreams(t *testing.T) {
	b := newDuplex(t, false).b
	require.Nil(t, b.AcceptStream(0, &wire.Opening{To: 1, Session: b.First + 1}))
	require.Nil(t, b.AcceptStream(0, &wire.Opening{To: 0, Session: b.First}))
	require.NotNil(t, b.AcceptStream(0, &wire.Opening{To: 1, Session: b.First}))
}

func TestHopPausesAfterADialHasFailed(t *testing.T) {
	d := newDuplex(t, false)
	d.unreachable = true
	for range 300 {
		d.a.DialStreams(d.now)
		d.step()
	}
	require.Len(t, d.dials, 2)
}
