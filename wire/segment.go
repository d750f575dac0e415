package wire

import (
	"slices"

	"github.com/braid-collectives/braid/internal/cpu/crc"
)

const (
	// MaxFrame is the longest payload of a frame. With its head it stays within 256 KiB.
	MaxFrame = 256<<10 - 256
	// SegmentHeaderLen is all that a datagram of a frame has beside its part.
	SegmentHeaderLen = 28
	// MaxSegments is the most that a frame is cut into.
	MaxSegments = 256
)

// A Segment is one datagram of a frame. The frame's content is its payload, its head, and a byte with the length of
// that. It is cut into parts of equal length, which take consecutive numbers on their hop.
type Segment struct {
	Sender
	Seq          Seq
	QP           uint8
	AckNow       bool
	Shared       bool // as in a HopHeader
	Index, Count int
	Length       int    // of the content
	Part         []byte // of the content, from Offset on
}

// Stride is the length of each part. The last is padded to it with zeros.
func (s *Segment) Stride() int { return ceil(s.Length, s.Count) }

// Offset is where in the content the part begins.
func (s *Segment) Offset() int { return s.Index * s.Stride() }

// PutHeader writes the header of a datagram whose padded part is in place, and has the given PayloadCRC.
func (s *Segment) PutHeader(datagram []byte, partCRC uint32) {
	b := append(appendSender(datagram[:0], KindSegment, flagAckNow*bit(s.AckNow)|flagShared*bit(s.Shared), s.Sender), s.QP, uint8(s.Index))
	b = le.AppendUint32(le.AppendUint32(b, uint32(s.Seq)), uint32(s.Count-1)<<24|uint32(s.Length))
	le.PutUint32(b[crcAt:], crc.Update(partCRC, b[checkedAt:]))
}

// Parse reads a segment in place.
func (s *Segment) Parse(b []byte) error {
	kind, sender, err := Peek(b)
	switch {
	case err != nil:
		return err
	case len(b) < SegmentHeaderLen:
		return ErrTruncated
	case le.Uint32(b[crcAt:]) != crc.Update(PayloadCRC(b[SegmentHeaderLen:]), b[checkedAt:SegmentHeaderLen]):
		return ErrChecksum
	}
	s.Sender, s.AckNow, s.QP, s.Index, s.Seq = sender, b[7]&flagAckNow != 0, b[18], int(b[19]), Seq(le.Uint32(b[20:]))
	s.Length, s.Count = int(le.Uint32(b[24:])&0xffffff), int(b[27])+1
	s.Shared = b[7]&flagShared != 0
	stride := len(b) - SegmentHeaderLen
	if kind != KindSegment || b[7]&FlagSealed != 0 || s.Index >= s.Count || s.Length > MaxFrame+maxDataHeader+1 {
		return ErrMalformed
	}
	if s.Length > s.Count*stride || s.Length <= s.Count*(stride-1) || stride == 0 { // as Stride has it, without dividing
		return ErrMalformed
	}
	s.Part = b[SegmentHeaderLen:][:min(stride, max(0, s.Length-s.Index*stride))]
	if !allZero(b[SegmentHeaderLen+len(s.Part):]) {
		return ErrMalformed
	}
	return nil
}

func allZero(padding []byte) bool {
	return !slices.ContainsFunc(padding, func(b byte) bool { return b != 0 })
}

// AppendTrailer appends what follows the payload in a frame's content. The head is a data header whose checksum
// covers itself alone.
func AppendTrailer(dst []byte, size int, hop *HopHeader, label *Label) []byte {
	return append(AppendData(dst, size, hop, label, nil, 0), uint8(label.HeaderLen(size, hop.Rank)))
}

// ParseContent reads a frame that has been put together from its segments, in place.
func (d *Data) ParseContent(content []byte) error {
	if len(content) == 0 || int(content[len(content)-1]) >= len(content) {
		return ErrTruncated
	}
	end := len(content) - 1
	payload := end - int(content[end])
	if err := d.parseHead(content[payload:end], payload); err != nil {
		return err
	}
	d.Payload = content[:payload]
	return nil
}

// parseHead reads the head of a frame with so many bytes of payload.
func (d *Data) parseHead(b []byte, payload int) (err error) {
	d.Payload, d.PayloadCRC, d.Buffer = nil, 0, nil
	d.Kind, d.Sender, err = peekIntact(b, blockAt)
	if err == nil && (len(b) != headerLen(b) || !d.parseHeader(b, payload) || !d.Frame || payload == 0) {
		err = ErrMalformed
	}
	return err
}
