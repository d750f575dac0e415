package hop

import (
	"github.com/braid-collectives/braid/internal/proto/hop/segment"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

func (h *Hop) contentLength(f *packet.Fragment) int { return h.packetLength(f) + 1 }

func (h *Hop) segmentsOf(f *packet.Fragment) int {
	return segment.Count(h.contentLength(f), h.Datagram-h.Seal.Overhead())
}

// segmentLength is that of each of their datagrams, unsealed.
func (h *Hop) segmentLength(f *packet.Fragment) int {
	s := wire.Segment{Length: h.contentLength(f), Count: h.segmentsOf(f)}
	return wire.SegmentHeaderLen + s.Stride()
}

// encodeSegment writes a segment at the outbox's tail.
func (h *Hop) encodeSegment(numbers *wire.HopHeader, f *packet.Fragment, p segment.Part) []byte {
	header, size := h.headerFor(f)
	s := wire.Segment{
		Sender: header.Sender, Seq: numbers.Seq, QP: numbers.QP, AckNow: numbers.AckNow || p.Last(), Shared: numbers.Shared,
		Index: int(p.Index), Count: int(p.Count), Length: h.contentLength(f),
	}
	return h.port.segments.Encode(h.port.out.Tail(), &s, f, &header, size)
}
