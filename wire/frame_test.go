package wire

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func frameOf(elements uint32) (HopHeader, Label) {
	return HopHeader{Sender: fromRank, HopLimit: 15}, Label{
		Kind: KindPartial, Operation: 7, Width: elements, Leader: 5, Frame: true, Streamed: true, Ranks: Only(2),
		Signature: Signature{Collective: AllReduce, Type: Uint8, Op: Sum, Count: uint64(elements)},
	}
}

func TestAFrameIsReadFromItsContentAndFromItsPreamble(t *testing.T) {
	for _, length := range []int{1, 70_000, MaxFrame} {
		header, label := frameOf(uint32(length))
		var d Data
		require.NoError(t, d.ParseContent(AppendTrailer(make([]byte, length), 1000, &header, &label)))
		require.Equal(t, []any{header, label, length}, []any{d.HopHeader, d.Label, len(d.Payload)})

		sent, b := Preamble{Length: length, CRC: 1, Received: 2, Held: time.Millisecond}, make([]byte, PreambleLen)
		sent.Put(b, 1000, &header, &label)
		var got Preamble
		require.NoError(t, got.Parse(b, &d))
		require.Equal(t, []any{sent, label}, []any{got, d.Label})
		for i := range b {
			b[i] ^= 4
			require.Error(t, got.Parse(b, &d), "byte %d", i)
			b[i] ^= 4
		}
	}
}

func TestFramesAndDatagramsDoNotPassForEachOther(t *testing.T) {
	var d Data
	header, label := frameOf(8)
	payload := make([]byte, 8)
	require.ErrorIs(t, d.Parse(AppendData(nil, 8, &header, &label, payload, PayloadCRC(payload))), ErrMalformed)
	require.ErrorIs(t, d.ParseContent(AppendTrailer(payload[:7:7], 8, &header, &label)), ErrMalformed, "too short for its label")
	label.Frame, label.Streamed = false, false
	require.ErrorIs(t, d.ParseContent(AppendTrailer(payload, 8, &header, &label)), ErrMalformed)

	header, label = frameOf(8)
	label.Width = MaxFrame + 1
	require.ErrorIs(t, d.ParseContent(AppendTrailer(payload, 8, &header, &label)), ErrMalformed, "its sums would not fit a frame")
}

func FuzzContent(f *testing.F) {
	header, label := frameOf(3)
	f.Add(AppendTrailer([]byte{1, 2, 3}, 8, &header, &label))
	f.Fuzz(func(t *testing.T, b []byte) {
		if end := len(b) - 1; end >= 0 && int(b[end]) <= end && b[end] >= prefixLen {
			putChecksum(b[:end], end-int(b[end]))
		}
		var d Data
		if d.ParseContent(b) == nil {
			var again Data
			require.NoError(t, again.ParseContent(AppendTrailer(append([]byte{}, d.Payload...), MaxRanks, &d.HopHeader, &d.Label)))
			require.Equal(t, d, again)
		}
	})
}

func FuzzPreamble(f *testing.F) {
	header, label := frameOf(3)
	for _, length := range []int{0, 3} {
		b := make([]byte, PreambleLen)
		(&Preamble{Length: length, Received: 9}).Put(b, 8, &header, &label)
		f.Add(b)
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		b = append(b, make([]byte, PreambleLen)...)[:PreambleLen]
		head := b[preambleFixedLen:]
		if le.Uint32(b[4:]) > 0 {
			putChecksum(head[:min(len(head), headerLen(head))], 0)
		}
		le.PutUint32(b, PayloadCRC(b[4:]))
		var p Preamble
		var d Data
		if p.Parse(b, &d) == nil {
			again := make([]byte, PreambleLen)
			p.Put(again, MaxRanks, &d.HopHeader, &d.Label)
			var q Preamble
			var e Data
			require.NoError(t, q.Parse(again, &e))
			require.Equal(t, []any{p, d}, []any{q, e})
		}
	})
}
