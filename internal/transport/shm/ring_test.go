package shm

import (
	"bytes"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/packet"
)

func TestRingKeepsOrderThroughWrapsAndOverflow(t *testing.T) {
	source := rand.NewChaCha8([32]byte{1})
	random, r := rand.New(source), newRing(make([]byte, ringHeader+4096))
	r.written.Store(math.MaxUint32 - 8191)
	r.read.Store(r.written.Load())
	var waiting [][]byte
	refused := 0
	for range 5000 {
		run := packet.Run{Bytes: make([]byte, 1+random.IntN(1500))}
		_, _ = source.Read(run.Bytes)
		run.Segment = 1 + random.IntN(len(run.Bytes))
		if r.put(run) {
			waiting = slices.AppendSeq(waiting, slices.Chunk(run.Bytes, run.Segment))
		} else {
			require.False(t, r.empty())
			refused++
		}
		require.NoError(t, r.take(random.IntN(2000)-1000, func(datagram []byte) {
			require.True(t, bytes.Equal(waiting[0], datagram))
			waiting = waiting[1:]
		}))
		require.Equal(t, len(waiting) == 0, r.empty())
	}
	require.Positive(t, refused)
}

// Whatever a ring holds, taking from it ends, and yields nothing from outside it.
func FuzzRing(f *testing.F) {
	sound := make([]byte, ringHeader+256)
	newRing(sound).put(packet.Run{Segment: 3, Bytes: []byte("datagrams")})
	f.Add(sound)
	f.Add(bytes.Repeat([]byte{1, 2, 3}, 300))
	f.Fuzz(func(t *testing.T, content []byte) {
		memory := make([]byte, ringHeader+256)
		copy(memory, content)
		r, taken := newRing(memory), 0
		_ = r.take(1024, func(datagram []byte) {
			require.NotEmpty(t, datagram)
			taken += len(datagram)
		})
		require.LessOrEqual(t, taken, 1024+len(r.data))
	})
}
