package ack

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

func TestRangesTellAllThatHasArrived(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 50 {
		const first, span = wire.Seq(math.MaxUint32 - 100), 300
		in, told := NewTracker(first), map[wire.Seq]bool{}
		arrived := map[wire.Seq]bool{}
		for range 1 + random.IntN(8) {
			for range 1 + random.IntN(100) {
				seq := first + wire.Seq(random.IntN(span))
				require.Equal(t, !arrived[seq], in.Accept(0, &wire.HopHeader{Seq: seq}, 0, 0))
				arrived[seq] = true
			}
			for in.Due() == 0 {
				var ack wire.Ack
				in.Report(0, &ack)
				require.NoError(t, new(wire.Ack).Parse(ack.Append(nil)))
				for seq := first; seq != ack.Next; seq++ {
					told[seq] = true
				}
				for _, r := range ack.Ranges[:ack.Count] {
					for i := r.Start; i < r.End; i++ {
						told[ack.Next+wire.Seq(i)] = true
					}
				}
			}
			require.Equal(t, arrived, told)
		}
	}
}

func TestWhenAnAcknowledgementIsDue(t *testing.T) {
	const now, delay = time.Second, time.Millisecond
	var inOrder []wire.HopHeader
	for seq := range wire.Seq(Every) {
		inOrder = append(inOrder, wire.HopHeader{Seq: seq})
	}
	for name, c := range map[string]struct {
		packets []wire.HopHeader
		due     packet.Time
		probed  bool
	}{
		"nothing":    {nil, packet.Never, false},
		"a few":      {inOrder[:Every-1], now + delay, false},
		"enough":     {inOrder, now, false},
		"a gap":      {inOrder[1:2], now, false},
		"on request": {[]wire.HopHeader{{AckNow: true}}, now, false},
		"a probe":    {[]wire.HopHeader{{}, {AckNow: true}}, now, true},
	} {
		tracker := NewTracker(0)
		for _, header := range c.packets {
			tracker.Accept(now, &header, 0, delay)
		}
		require.Equal(t, c.due, tracker.Due(), name)
		require.Equal(t, c.probed, tracker.Report(now, new(wire.Ack)), name)
		require.Equal(t, packet.Never, tracker.Due(), name)
	}
}
