package sim

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// As float32, such a block is longer than any datagram.
func TestDelegateDropsPartialsOfAWidthThatTheEpochLacks(t *testing.T) {
	const size = 3
	s, token := newShaped(t, 1000), wire.Token(0)
	s.addRanks(size, size, []string{"leaf"})
	carry := s.carry
	s.carry = func(f flow, datagram []byte) {
		_, sender, _ := wire.Peek(datagram)
		if isData(datagram) {
			token = sender.Token
		}
		carry(f, datagram)
	}
	require.True(t, s.run(timeout, func() bool { return !slices.Contains(s.groups, nil) }))

	widths := []uint32{1, 2243, 2244, 2256, 4400}
	for i, width := range widths {
		label := wire.Label{
			Kind: wire.KindPartial, Operation: 2, Width: width, Leader: 2, Ranks: wire.Only(1),
			Signature: wire.Signature{Collective: wire.AllReduce, Type: wire.Float16, Op: wire.Sum, Count: uint64(width)},
		}
		link, payload := wire.HopHeader{Sender: wire.Sender{Token: token, Rank: 1}, Seq: wire.Seq(100 + i)}, make([]byte, 2*width)
		s.deliver(flow{from: s.hosts[1], to: s.hosts[0]}, false, wire.AppendData(nil, size, &link, &label, payload, wire.PayloadCRC(payload)))
	}
	s.wait(time.Second)
	require.EqualValues(t, len(widths), s.nodes[0].Stats().Drops[packet.Malformed])
	require.True(t, s.groups[0].Usable())
}
