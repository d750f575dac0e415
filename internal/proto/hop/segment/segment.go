// Package segment cuts a frame into datagrams, and puts it together again.
//
// A frame's content is its payload, and then a trailer with its header. Each segment has an equal stride of the content.
package segment

import (
	"slices"

	"github.com/braid-collectives/braid/internal/cpu/crc"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// IsFrame reports whether a fragment goes as a frame, and not in one datagram.
func IsFrame(f *packet.Fragment) bool { return f.Frame && len(f.Payload) > 0 }

// A Part says which segment of its frame a packet is. The zero value is no segment.
type Part struct{ Index, Count uint16 }

// Last reports whether the segment ends its frame.
func (p Part) Last() bool { return p.Index+1 == p.Count }

// Count is how many segments carry a content of the given length, in datagrams of at most the given size.
func Count(length, datagram int) int {
	room := max(1, datagram-wire.SegmentHeaderLen)
	return min((length+room-1)/room, wire.MaxSegments)
}

// An Encoder writes segments. The zero value is ready.
type Encoder struct {
	trailer []byte // a buffer
}

// Encode writes segment s of a frame into the empty slice dst, and returns the datagram. The header and the job's size are
// for the frame's trailer.
func (e *Encoder) Encode(dst []byte, s *wire.Segment, f *packet.Fragment, header *wire.HopHeader, size int) []byte {
	stride := s.Stride()
	datagram := slices.Grow(dst, wire.SegmentHeaderLen+stride)[:wire.SegmentHeaderLen+stride]
	body, offset := datagram[wire.SegmentHeaderLen:], s.Index*stride
	if offset+stride <= len(f.Payload) {
		s.PutHeader(datagram, crc.Copy(body, f.Payload[offset:][:stride]))
		return datagram
	}
	e.trailer = wire.AppendTrailer(e.trailer[:0], size, header, &f.Label)
	n := copy(body, f.Payload[min(offset, len(f.Payload)):])
	n += copy(body[n:], e.trailer[min(max(0, offset-len(f.Payload)), len(e.trailer)):])
	clear(body[n:])
	s.PutHeader(datagram, wire.PayloadCRC(body))
	return datagram
}
