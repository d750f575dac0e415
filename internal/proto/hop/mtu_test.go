package hop

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

func TestAHopFollowsItsMTUDownAndUp(t *testing.T) {
	for _, encrypt := range []bool{false, true} {
		t.Run(fmt.Sprint("encrypt=", encrypt), func(t *testing.T) {
			c := &cable{mbits: 1000}
			p := newPair(t, wire.MaxDatagram, encrypt, c)
			h := p.hops[0]
			p.exchange(50)
			require.Zero(t, h.port.Cut)

			for _, c.mtu = range []int{1472, 1152, wire.MinDatagram} {
				require.Less(t, p.exchange(50), stalledAfter/4, "at %d", c.mtu)
				limit, before, narrowed := h.Narrowed()
				require.Equal(t, []any{c.mtu, wire.MaxDatagram, true}, []any{limit, before, narrowed})
			}

			c.mtu = 0
			p.now += time.Minute
			p.exchange(500)
			cut := h.port.Cut
			p.exchange(50)
			_, _, narrowed := h.Narrowed()
			require.Equal(t, []any{cut, false}, []any{h.port.Cut, narrowed})
		})
	}
}

func TestAFurtherRailOfSmallerMTULosesNoData(t *testing.T) {
	wide, narrow := &cable{mbits: 1000}, &cable{mbits: 1000, mtu: 2016}
	p := newPair(t, wire.MaxDatagram, false, wide, narrow)
	p.exchange(500)
	require.Zero(t, p.hops[0].port.Resent)
	require.Greater(t, narrow.carried, wide.carried/2)
	require.Less(t, narrow.dropped, 60, "only probes")
}

func TestAnMTUIsFoundThoughAcknowledgementsTakeADeadPath(t *testing.T) {
	c := &cable{}
	p := newPair(t, wire.MaxDatagram, false, c)
	for _, h := range p.hops {
		h.port.Spread(4)
	}
	p.exchange(1)
	c.mtu = 1472
	p.dead = func(_ int, source uint8) bool { return source == 0 }
	require.Less(t, p.exchange(1), stalledAfter)
}

// Of 18 pieces, all arrive together once in 55 tries.
func TestPiecesOfSeveralTransmissionsMakeAPacket(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	p := newPair(t, wire.MaxDatagram, false, &cable{mtu: wire.MinDatagram, loses: func() bool { return r.IntN(5) == 0 }})
	for _, h := range p.hops {
		h.port.Spread(4) // so that the header differs from one to the next
		h.SetMTU(wire.MinDatagram)
	}
	p.exchange(100)
	require.Less(t, p.hops[0].port.Resent, uint64(300))
}

func piecesOf(whole []byte) (pieces [][]byte) {
	for piece, more := wire.Cut(whole, wire.MinDatagram), true; more; more = piece.Next(whole) {
		pieces = append(pieces, piece.Append(nil))
	}
	return pieces
}

func longControl(from wire.Sender, stamp int) []byte {
	return wire.AppendControl(nil, from, &wire.Probe{Stamp: uint32(stamp), Length: 1200})
}

func TestPiecesMayComeMixedAndRepeated(t *testing.T) {
	port := NewPort(packet.NewOutbox(), 0)
	a, b := longControl(wire.Sender{}, 1), longControl(wire.Sender{}, 2)
	as, bs := piecesOf(a), piecesOf(b)
	for i, step := range [][2][]byte{{as[2]}, {bs[0]}, {as[2]}, {as[0]}, {bs[1]}, {as[1], a}, {as[1]}, {bs[2], b}} {
		whole, err := port.Reassemble(0, step[0])
		require.NoError(t, err)
		require.Equal(t, step[1], whole, "step %d", i)
	}
}

// A switch opens a piece with its sender's key, and trusts what is in it on that ground.
func TestPiecesCannotCarryAnotherSendersPacket(t *testing.T) {
	port := NewPort(packet.NewOutbox(), 0)
	piece := wire.Cut(longControl(wire.Sender{Token: 1}, 0), wire.MaxDatagram)
	piece.Token = 2
	_, err := port.Reassemble(0, piece.Append(nil))
	require.ErrorIs(t, err, wire.ErrMalformed)
}
