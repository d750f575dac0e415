package packet

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/wire"
)

// Each datagram is filled with the source port of its path, so one that is mangled or misaddressed shows.
func TestOutboxDropsWhatDoesNotFit(t *testing.T) {
	random, o := rand.New(rand.NewPCG(1, 2)), NewOutbox()
	for range 50 {
		for range 20 {
			to, size := Path{Source: uint8(random.IntN(3))}, 1+random.IntN(wire.MaxDatagram)
			for range 1 + random.IntN(maxRunSegments) {
				o.Data(to, append(o.Tail(), bytes.Repeat([]byte{to.Source}, size)...))
			}
			if random.IntN(2) == 0 {
				o.Repeat([]Path{to})
			}
		}
		require.False(t, o.Roomy())
		o.Drain(func(to Path, datagram []byte) {
			require.Equal(t, len(datagram), bytes.Count(datagram, []byte{to.Source}))
		})
	}
}
