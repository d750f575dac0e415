package hop

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

const fanFrame = 150_000

// newFrameFan returns a fan whose ranks put frames together.
func newFrameFan(t *testing.T, lose func(rank int, datagram []byte) bool) *fan {
	f := newFan(t)
	for r, h := range f.up {
		h.port.Pool = new(packet.Pool)
		h.Datagram, f.down[r].Datagram = ethernet, ethernet
	}
	f.lose = func(rank int, b []byte) bool {
		var s wire.Segment
		if kind, _, _ := wire.Peek(b); kind == wire.KindMTUProbe {
			return true
		}
		if lost := lose(rank, b); lost || s.Parse(b) != nil {
			return lost
		}
		var d wire.Data
		content, err := f.up[rank].Assemble(f.now, &s, false, nil, &d)
		require.NoError(t, err)
		if content != nil {
			require.True(t, bytes.Equal(payloadOf(d.Block, fanFrame), d.Payload))
			f.got[rank] = append(f.got[rank], d.Block)
			content.Release()
		}
		return true // the fan knows no segments
	}
	return f
}

// frame queues a result for all but its leader.
func (f *fan) frame(leader int) {
	f.queued++
	result := f.pool.Copy(frameLabel(f.queued, fanFrame, false), payloadOf(f.queued, fanFrame))
	for r, h := range f.down {
		if r != leader {
			h.Send(result)
		}
	}
	result.Release()
}

func TestSegmentsOfAResultAreWrittenOnceForAllRanks(t *testing.T) {
	f := newFrameFan(t, func(int, []byte) bool { return false })
	for range 12 {
		f.frame(0)
	}
	f.settle()
	require.Equal(t, [][]wire.Block{nil, blocks(1, 12), blocks(1, 12), blocks(1, 12)}, f.got)
	require.Greater(t, f.port.Shared, f.port.Sent/2)
	require.Zero(t, f.port.Resent)
}

func TestLostNumberingOfSegmentsCostsOnlyItsRank(t *testing.T) {
	lost := 0
	f := newFrameFan(t, func(rank int, b []byte) bool {
		if rank != 2 || lost > 0 || new(wire.Numbering).Parse(b) != nil {
			return false
		}
		lost++
		return true
	})
	for range 12 {
		f.frame(0)
	}
	f.settle()
	require.Equal(t, 1, lost)
	for _, got := range f.got[1:] {
		require.ElementsMatch(t, blocks(1, 12), got)
	}
	require.Positive(t, f.down[2].Reading(f.now).Resent)
	require.Zero(t, f.down[1].Reading(f.now).Resent+f.down[3].Reading(f.now).Resent)
}

func TestRanksThatFallOutOfStepGetEachFrameOnce(t *testing.T) {
	for seed := range uint64(5) {
		r := rand.New(rand.NewPCG(seed, 0))
		f := newFrameFan(t, func(rank int, _ []byte) bool { return r.IntN(1000) < 3*rank })
		want := make([][]wire.Block, fanRanks)
		for range 16 {
			leader := r.IntN(fanRanks)
			f.frame(leader)
			for rank := range want {
				if rank != leader {
					want[rank] = append(want[rank], f.queued)
				}
			}
		}
		f.settle()
		for rank, got := range f.got {
			require.Equal(t, want[rank], slices.Sorted(slices.Values(got)))
			require.Zero(t, f.up[rank].port.Pool.Held())
		}
		require.Positive(t, min(f.port.Shared, f.port.Resent))
	}
}
