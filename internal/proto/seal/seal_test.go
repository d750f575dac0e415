package seal

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/wire"
)

var secret = wire.Key("a secret of sixteen bytes")

func packet() []byte {
	return wire.AppendControl(nil, wire.Sender{Token: 7, Rank: 2}, &wire.Probe{Fault: &wire.Fault{Cause: wire.Aborted, Reason: "for your eyes only"}})
}

func ends() (a, b *Session) { return New(secret, Ranks, true, 1, 2), New(secret, Ranks, false, 1, 2) }

func open(s *Session, datagram []byte) ([]byte, error) { return s.Open(make([]byte, 200), datagram) }

func TestOnlyTheOtherEndOpens(t *testing.T) {
	a, b := ends()
	sealed := a.Seal(packet())
	require.Len(t, sealed, len(packet())+a.Overhead())
	require.False(t, bytes.Contains(sealed, []byte("eyes")) || bytes.Contains(sealed, packet()[checksumAt:checksumAt+4]))
	kind, sender, err := wire.Peek(sealed)
	require.Equal(t, []any{wire.Kind(packet()[6]), wire.Sender{Token: 7, Rank: 2}, nil}, []any{kind, sender, err})

	for _, other := range []*Session{a, New(secret, Ranks, false, 1, 3), New(secret, Link, false, 1, 2), New(secret[1:], Ranks, false, 1, 2)} {
		_, err = open(other, sealed)
		require.ErrorIs(t, err, ErrForged)
	}
	_, err = open(b, packet())
	require.ErrorIs(t, err, ErrForged)
	opened, err := open(b, sealed)
	require.NoError(t, err)
	require.Equal(t, packet(), opened)
	_, err = open(b, sealed)
	require.ErrorIs(t, err, ErrReplayed)
}

func TestEveryBitIsCovered(t *testing.T) {
	a, b := ends()
	a.Seal(packet())
	a.derived().sent = 1<<32 - 1 // so that both halves of the counter matter
	sealed := a.Seal(packet())
	for i := range 8 * len(sealed) {
		flipped := slices.Clone(sealed)
		flipped[i/8] ^= 1 << (i % 8)
		_, err := open(b, flipped)
		require.ErrorIs(t, err, ErrForged, "bit %d", i)
	}
	_, err := open(b, sealed)
	require.NoError(t, err, "forgeries must not move the window")
}

func TestWindowAdmitsEachCounterAtMostOnce(t *testing.T) {
	r, seen := rand.New(rand.NewPCG(1, 2)), map[uint64]bool{}
	var w window
	newest := uint64(1 << 20)
	for range 200_000 {
		counter := newest + 40 - r.Uint64N([]uint64{100, 100, 9000}[r.IntN(3)])
		if r.IntN(5000) == 0 {
			counter += r.Uint64N(30_000)
		}
		admitted := w.admit(counter)
		require.False(t, admitted && seen[counter])
		require.True(t, admitted || seen[counter] || counter+64*(windowWords-1) <= newest)
		seen[counter], newest = seen[counter] || admitted, max(newest, counter)
	}
}

func TestSealingAllocatesNothing(t *testing.T) {
	a, b := ends()
	plain, buffer, scratch := packet(), make([]byte, 200), make([]byte, 200)
	require.Zero(t, testing.AllocsPerRun(100, func() {
		if _, err := b.Open(scratch, a.Seal(append(buffer[:0], plain...))); err != nil {
			t.Fatal(err)
		}
	}))
}

func FuzzOpen(f *testing.F) {
	a, _ := ends()
	genuine := a.Seal(packet())
	f.Add(genuine)
	f.Fuzz(func(t *testing.T, datagram []byte) {
		_, b := ends()
		_, err := open(b, datagram)
		require.Equal(t, bytes.Equal(datagram, genuine), err == nil)
	})
}
