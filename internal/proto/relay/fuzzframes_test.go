package relay

import (
	"maps"
	"math"
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/hop"
	"github.com/braid-collectives/braid/wire"
)

// fuzzedStreams are a switch's hop.Sockets. The streams that it dials never connect.
type fuzzedStreams struct {
	of   map[*rank]*hop.Stream // the latest that each has dialled, while it is open
	open []*hop.Stream
}

func (*fuzzedStreams) Dial(*hop.Stream, netip.AddrPort, wire.Sender, wire.Opening) {}

func (*fuzzedStreams) Wake(*hop.Stream) {}

func (f *fuzzedStreams) Hangup(s *hop.Stream) {
	f.open = slices.DeleteFunc(f.open, func(other *hop.Stream) bool { return other == s })
	maps.DeleteFunc(f.of, func(_ *rank, other *hop.Stream) bool { return other == s })
}

// frame makes one up, of any width up to the longest.
func (z *fuzzer) frame(from, of *rank) (header wire.HopHeader, l wire.Label, payload []byte) {
	s := &z.script
	l = z.label(of)
	if !l.Frame {
		widest := l.Signature.Width(wire.MaxFrame)
		l.Width = uint32(oneOf(s, int(l.Width), int(l.Width), 1000, 1000, 1+s.below(widest/8), widest+s.below(2)))
		l.Block %= l.Signature.Blocks(int(l.Width))
	}
	l.Frame, l.Streamed, l.Short = true, !s.oneIn(3), l.Short && s.oneIn(4)
	z.labels[of.Token] = l
	header = wire.HopHeader{Sender: from.Sender, Level: uint8(s.below(wire.Levels)), HopLimit: oneOf[uint8](s, 15, 15, 15, 2, 1, 0)}
	header.Token = of.Token
	if s.oneIn(16) {
		header.Sender = oneOf(s, z.members...).Sender
	}
	payload = make([]byte, min(payloadLength(&l, s.oneIn(4)), wire.MaxFrame+1))
	_, _ = rand.NewChaCha8([32]byte{byte(s.below(256))}).Read(payload)
	return header, l, payload
}

// segments sends a frame's segments: all, or all but one, or with one that disagrees with the rest.
func (z *fuzzer) segments(from, of *rank) {
	s := &z.script
	header, l, payload := z.frame(from, of)
	content := wire.AppendTrailer(payload, of.request.Size, &header, &l)
	count := min(1+len(content)/oneOf(s, 1400, 8000, 40), wire.MaxSegments)
	whole := wire.Segment{Sender: from.Sender, Count: count, Length: len(content)}
	whole.Token = of.Token
	content = append(content, make([]byte, count)...)
	odd, how := s.below(count), s.below(16)
	for whole.Index = range count {
		segment, part := whole, content[whole.Offset():][:whole.Stride()]
		segment.Seq = from.seq
		from.seq++
		switch {
		case whole.Index != odd:
		case how == 15:
			continue
		case how == 14:
			segment.Index = s.below(count)
		case how == 13:
			segment.Length--
		}
		datagram := append(make([]byte, wire.SegmentHeaderLen), part...)
		segment.PutHeader(datagram, wire.PayloadCRC(part))
		from.Receive(from.now, from.path, datagram)
	}
}

// stream sends a preamble and mostly a frame, whole or not, on a stream that it dials if need be.
func (z *fuzzer) stream(from, of *rank) {
	s := &z.script
	if from.fixture != z.switches[0] {
		return
	}
	if z.streams.of[from] == nil || s.oneIn(8) {
		key := oneOf(s, testKey, testKey, testKey, wire.Key("another key"))
		stream := from.AcceptStream(from.now, key, from.Sender, &wire.Opening{Session: from.session + oneOf[wire.Seq](s, 0, 0, 0, 1)})
		if stream == nil {
			return
		}
		require.Equal(z.t, testKey, key)
		z.streams.of[from], z.streams.open = stream, append(z.streams.open, stream)
		stream.Connected(from.now, nil)
	}
	header, l, payload := z.frame(from, of)
	p := wire.Preamble{Length: len(payload), CRC: wire.PayloadCRC(payload)}
	if s.oneIn(8) {
		p.Received, p.Held = oneOf(s, 1, math.MaxUint32, uint32(s.below(1<<16))), oneOf(s, 0, 4*time.Second)
		p.CRC += uint32(s.below(2))
	}
	said := append(make([]byte, wire.PreambleLen), payload...)
	p.Put(said, of.request.Size, &header, &l)
	if s.oneIn(12) {
		said = said[:s.below(len(said))]
	}
	for stream := z.streams.of[from]; len(said) > 0 && z.streams.of[from] != nil; {
		rest, preamble := stream.Space()
		n := copy(rest, said)
		n += copy(preamble, said[n:])
		said = said[n:]
		stream.Filled(n)
		_ = stream.Deliver(from.now) // an error hangs up
	}
}

// serveStreams takes all that the switch has to write, and sees that its receiver can parse it.
func (z *fuzzer) serveStreams() {
	for _, stream := range z.streams.open {
		parts, written := stream.Unsent(z.switches[0].now, make([][]byte, 0, 32)), 0
		for ; len(parts) > 0; parts = parts[1:] {
			var p wire.Preamble
			require.NoError(z.t, p.Parse(parts[0], new(wire.Data)))
			if p.Length > 0 {
				parts = parts[1:]
				require.Equal(z.t, []any{p.Length, p.CRC}, []any{len(parts[0]), wire.PayloadCRC(parts[0])})
			}
			written += wire.PreambleLen + p.Length
		}
		stream.Wrote(written)
	}
}
