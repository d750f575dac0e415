package dispatch

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// The writer goes on while the reader is at work, so the ring wraps.
func TestRingKeepsWhatItAcceptsIntact(t *testing.T) {
	random, r := rand.New(rand.NewPCG(1, 2)), newRing(wire.MaxShards-1)
	var accepted [][]byte
	dropped := 0
	put := func(n int) {
		for range n {
			datagram, before := bytes.Repeat([]byte{byte(random.Int())}, random.IntN(wire.MaxDatagram+1)), r.written.Load()
			r.put(packet.Path{}, datagram)
			if r.written.Load() == before {
				dropped++
			} else {
				accepted = append(accepted, datagram)
			}
		}
	}
	for range 200 {
		put(random.IntN(30))
		r.take(func(_ packet.Path, datagram []byte) {
			put(random.IntN(2))
			require.True(t, bytes.Equal(accepted[0], datagram))
			accepted = accepted[1:]
		})
	}
	require.Positive(t, dropped)
	require.Less(t, dropped, 1000)
}
