package hop

import (
	"cmp"
	"slices"

	"github.com/braid-collectives/braid/internal/proto/hop/segment"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// headerFor returns the job's size, and fills in what a fragment adds to a hop's own header.
func (n *Neighbour) headerFor(f *packet.Fragment) (header wire.HopHeader, size int) {
	header, size = wire.HopHeader{Sender: n.Self, Level: f.Level, HopLimit: f.HopLimit}, n.Size
	if f.Size != 0 {
		header.Token, size = f.Token, f.Size
	}
	return header, size
}

// packetLength is that of a fragment with its header, unsealed.
func (n *Neighbour) packetLength(f *packet.Fragment) int {
	return f.HeaderLen(cmp.Or(f.Size, n.Size), n.Self.Rank) + len(f.Payload)
}

// encode writes a data packet at the outbox's tail: the payload first, since that gives its checksum.
func (n *Neighbour) encode(header *wire.HopHeader, f *packet.Fragment) []byte {
	size := n.Size
	if f.Size != 0 {
		header.Token, size = f.Token, f.Size
	}
	head := f.HeaderLen(size, header.Rank)
	datagram := slices.Grow(n.local.out.Tail(), head+len(f.Payload))[:head+len(f.Payload)]
	wire.AppendData(datagram[:0], size, header, &f.Label, nil, f.CopyTo(datagram[head:]))
	return datagram
}

func (n *Neighbour) contentLength(f *packet.Fragment) int { return n.packetLength(f) + 1 }

func (n *Neighbour) segmentsOf(f *packet.Fragment) int {
	return segment.Count(n.contentLength(f), n.Datagram-n.Seal.Overhead())
}

// segmentLength is that of each of their datagrams, unsealed.
func (n *Neighbour) segmentLength(f *packet.Fragment) int {
	s := wire.Segment{Length: n.contentLength(f), Count: n.segmentsOf(f)}
	return wire.SegmentHeaderLen + s.Stride()
}

// encodeSegment writes a segment at the outbox's tail.
func (n *Neighbour) encodeSegment(numbers *wire.HopHeader, f *packet.Fragment, p segment.Part) []byte {
	header, size := n.headerFor(f)
	s := wire.Segment{
		Sender: header.Sender, Seq: numbers.Seq, QP: numbers.QP, AckNow: numbers.AckNow || p.Last(), Shared: numbers.Shared,
		Index: int(p.Index), Count: int(p.Count), Length: n.contentLength(f),
	}
	return n.local.segments.Encode(n.local.out.Tail(), &s, f, &header, size)
}
