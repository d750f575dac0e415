package wire

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// resealed returns a copy of b with the right checksum, so that parsers look further.
func resealed(b []byte) []byte {
	b = slices.Clone(b)
	if len(b) < prefixLen {
		return b
	}
	header := len(b)
	if kind := Kind(b[6]); (kind == KindPartial || kind == KindResult) && len(b) >= blockAt {
		header = min(len(b), headerLen(b))
	} else if kind == KindSegment {
		header = min(len(b), SegmentHeaderLen)
	}
	copy(b[crcAt:], bitwiseCRC(b[header:], b[checkedAt:header]))
	return b
}

// fuzz checks that a parser accepts only the bytes that would be written for what it read.
// again returns those bytes, or nil if the parser refused.
func fuzz(f *testing.F, again func(t *testing.T, b []byte) []byte) {
	for _, e := range examples() {
		f.Add(encode(nil, e.packet))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		b = resealed(b)
		if written := again(t, b); written != nil {
			require.Equal(t, b, written)
		}
	})
}

func FuzzData(f *testing.F) {
	fuzz(f, func(t *testing.T, b []byte) []byte {
		var d Data
		if d.Parse(b) != nil {
			return nil
		}
		if d.Kind == KindPartial && d.Signature.Reduces() {
			first, second := d.Cut(d.Payload)
			_, n := d.Signature.Span(d.Block, 1, int(d.Width))
			_, m := d.Signature.Span(d.Block+1, d.Signature.BlocksPerDatagram()-1, int(d.Width))
			require.Len(t, first, d.Signature.BlockLen(n, d.Wide))
			require.Contains(t, []int{0, d.Signature.PayloadLen(m, int(d.Width))}, len(second))
		}
		var again Data
		require.NoError(t, again.Parse(AppendData(nil, MaxRanks, &d.HopHeader, &d.Label, d.Payload, d.PayloadCRC)))
		require.Equal(t, d, again)
		return nil // a label may have come in a longer shape than it needs
	})
}

func FuzzAck(f *testing.F) {
	fuzz(f, func(_ *testing.T, b []byte) []byte {
		var a Ack
		if a.Parse(b) != nil {
			return nil
		}
		return a.Append(nil)
	})
}

func FuzzNumbering(f *testing.F) {
	fuzz(f, func(_ *testing.T, b []byte) []byte {
		var r Numbering
		if r.Parse(b) != nil {
			return nil
		}
		return r.Append(nil)
	})
}

func FuzzPiece(f *testing.F) {
	fuzz(f, func(_ *testing.T, b []byte) []byte {
		var p Piece
		if p.Parse(b) != nil {
			return nil
		}
		return p.Append(nil)
	})
}

func FuzzSegment(f *testing.F) {
	fuzz(f, func(t *testing.T, b []byte) []byte {
		var s Segment
		if s.Parse(b) != nil {
			return nil
		}
		require.True(t, len(s.Part) == 0 || s.Offset()+len(s.Part) <= s.Length)
		return encode(nil, s)
	})
}

func FuzzControl(f *testing.F) {
	fuzz(f, func(_ *testing.T, b []byte) []byte {
		m, err := ParseControl(b)
		if err != nil {
			return nil
		}
		_, sender, _ := Peek(b)
		return AppendControl(nil, sender, m)
	})
}

func FuzzHandshake(f *testing.F) {
	fuzz(f, func(_ *testing.T, b []byte) []byte {
		signed := testKey.Signed(b)
		h, err := ParseHandshake(b)
		if err != nil {
			return nil
		}
		written := testKey.AppendHandshake(nil, h)
		if !signed {
			copy(written[len(written)-signedLen:], b[len(b)-signedLen:])
		}
		return resealed(written)
	})
}

func FuzzVersionRefusal(f *testing.F) {
	request := otherVersion(bytesOf("lookup"))
	refusal, _ := RefuseVersion(nil, request)
	f.Add(request)
	f.Add(otherVersion(refusal))
	f.Fuzz(func(t *testing.T, b []byte) {
		answer, refused := RefuseVersion(nil, b)
		require.LessOrEqual(t, len(answer), len(b))
		if version, to, ok := ParseVersionRefusal(resealed(b)); ok {
			require.False(t, refused)
			require.Equal(t, []any{int(b[1]), Nonce(le.Uint64(b[8:]))}, []any{version, to})
		}
	})
}

func FuzzRankSet(f *testing.F) {
	for _, size := range []int{1, 100, 512, 1000, MaxRanks} {
		s := Everyone(size)
		f.Add(s.appendRuns(nil, maxRuns))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		var s, copied RankSet
		if b = b[:min(len(b)/runLen, maxRuns)*runLen]; s.parseRuns(b) {
			require.Equal(t, string(b), string(s.appendRuns(nil, len(b)/runLen)))
			require.True(t, copied.Add(&s))
			require.Equal(t, s, copied, "a parsed set has the form that == relies on")
		}
	})
}
