package hop

import (
	"slices"

	"github.com/braid-collectives/braid/internal/cpu/crc"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// maxAssembling bounds the frames that a hop has some segments of. It is two of a group's largest windows.
const maxAssembling = 16 << 20

// A part says which segment of its frame a packet is. The zero value is no segment.
type part struct{ index, count uint16 }

func (p part) last() bool { return p.index+1 == p.count }

// cutting is the frame whose segments are going out. They take consecutive numbers, so nothing new goes between them.
type cutting struct {
	fragment    *packet.Fragment // nil if there is none
	next, count int
	recalled    bool
}

func (h *Hop) contentLength(f *packet.Fragment) int { return h.packetLength(f) + 1 }

func (h *Hop) segmentsOf(f *packet.Fragment) int {
	room := max(1, h.Datagram-wire.SegmentHeaderLen-h.Seal.Overhead())
	return min((h.contentLength(f)+room-1)/room, wire.MaxSegments)
}

// segmentLength is that of each of their datagrams, unsealed.
func (h *Hop) segmentLength(f *packet.Fragment) int {
	s := wire.Segment{Length: h.contentLength(f), Count: h.segmentsOf(f)}
	return wire.SegmentHeaderLen + s.Stride()
}

// encodeSegment writes a segment at the outbox's tail.
func (h *Hop) encodeSegment(numbers *wire.HopHeader, f *packet.Fragment, p part) []byte {
	header, size := h.headerFor(f)
	s := wire.Segment{
		Sender: header.Sender, Seq: numbers.Seq, QP: numbers.QP, AckNow: numbers.AckNow || p.last(), Shared: numbers.Shared,
		Index: int(p.index), Count: int(p.count), Length: h.contentLength(f),
	}
	stride := s.Stride()
	datagram := slices.Grow(h.port.out.Tail(), wire.SegmentHeaderLen+stride)[:wire.SegmentHeaderLen+stride]
	body, offset := datagram[wire.SegmentHeaderLen:], s.Index*stride
	if offset+stride <= len(f.Payload) {
		s.PutHeader(datagram, crc.Copy(body, f.Payload[offset:][:stride]))
		return datagram
	}
	h.port.trailer = wire.AppendTrailer(h.port.trailer[:0], size, &header, &f.Label)
	n := copy(body, f.Payload[min(offset, len(f.Payload)):])
	n += copy(body[n:], h.port.trailer[min(max(0, offset-len(f.Payload)), len(h.port.trailer)):])
	clear(body[n:])
	s.PutHeader(datagram, wire.PayloadCRC(body))
	return datagram
}

// assembly puts frames together. The hop accepts each number once, so it only has to count.
type assembly struct {
	frames []unfinished // oldest first
	bytes  int
}

type unfinished struct {
	first                  wire.Seq
	length, count, missing int
	content                *packet.Fragment // nil if there was no memory for it: its segments are then thrown away
}

// find returns the index of a segment's frame, or -1.
func (a *assembly) find(s *wire.Segment) int {
	for i := len(a.frames) - 1; i >= 0; i-- {
		if u := &a.frames[i]; u.first == s.Seq-wire.Seq(s.Index) && u.length == s.Length && u.count == s.Count {
			return i
		}
	}
	return -1
}

func (a *assembly) abandon() {
	for _, u := range a.frames {
		u.content.Release()
	}
	*a = assembly{}
}

// Expects reports whether some of a segment's frame has come already, so that it needs no more memory.
func (h *Hop) Expects(s *wire.Segment) bool { return h.assembly.find(s) >= 0 }

// Assemble takes in a segment. If that completes its frame, it reads the frame into d, and returns its fragment for the
// caller to release. Unless keep is nil, it is shown the memory for each new frame, and may have the frame thrown away.
func (h *Hop) Assemble(now packet.Time, s *wire.Segment, marked bool, keep func(*packet.Fragment) bool, d *wire.Data) (*packet.Fragment, error) {
	if s.Shared && !h.in.number(s) {
		return nil, nil
	}
	a, header := &h.assembly, wire.HopHeader{Seq: s.Seq, QP: s.QP, AckNow: s.AckNow}
	i := a.find(s)
	if i < 0 && (a.bytes+s.Length > maxAssembling || len(a.frames) >= maxSpan) {
		return nil, nil // it is sent again
	}
	if marked {
		h.Mark(now, &header)
	}
	if !h.Accept(now, &header) {
		return nil, nil
	}
	if i < 0 {
		i = len(a.frames)
		a.begin(s, h.port.Pool.Get(&wire.Label{}, s.Length), keep)
	}
	u := &a.frames[i]
	content := u.content
	if content != nil && len(s.Part) > 0 {
		copy(content.Payload[s.Offset():], s.Part)
	}
	u.missing--
	if u.missing > 0 {
		return nil, nil
	}
	a.bytes -= u.length
	a.frames = slices.Delete(a.frames, i, i+1)
	if content == nil {
		return nil, nil
	}
	err := d.ParseContent(content.Payload)
	if err == nil && d.Sender != s.Sender {
		err = wire.ErrMalformed
	}
	if err != nil {
		content.Release()
		return nil, err
	}
	content.Label, content.Payload, d.Buffer = d.Label, d.Payload, content
	return content, nil
}

func (a *assembly) begin(s *wire.Segment, content *packet.Fragment, keep func(*packet.Fragment) bool) {
	if keep != nil && !keep(content) {
		content.Release()
		content = nil
	}
	a.frames = append(a.frames, unfinished{s.Seq - wire.Seq(s.Index), s.Length, s.Count, s.Count, content})
	a.bytes += s.Length
}
