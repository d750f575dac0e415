package tcp

import (
	"encoding/binary"
	"errors"

	"github.com/braid-collectives/braid/wire"
)

// On the wire a frame is the length of its datagrams, the length of them all, and then their bytes. With addressedBit
// in the first length, a nonce follows the two.
const (
	frameHeader  = 4
	nonceLen     = 8
	addressedBit = 1 << 15
)

var errFrame = errors.New("malformed frame")

// A frame is a run of datagrams.
type frame struct {
	segment int
	bytes   []byte
	// An addressed frame is only for a tunnel. Towards the switch, nonce is whom to forward it to, and from there who sent it.
	addressed bool
	nonce     wire.Nonce
}

// claimFrame tells a switch whose mailbox a tunnel is. It is addressed to nobody, and the switch sends it back.
func claimFrame(own wire.Nonce) frame {
	return frame{segment: nonceLen, bytes: binary.LittleEndian.AppendUint64(nil, uint64(own)), addressed: true}
}

func (f frame) claim() (own wire.Nonce, is bool) {
	if !f.addressed || f.nonce != 0 || len(f.bytes) != nonceLen {
		return 0, false
	}
	return wire.Nonce(binary.LittleEndian.Uint64(f.bytes)), true
}

func (f frame) appendHeader(b []byte) []byte {
	le := binary.LittleEndian
	if !f.addressed {
		return le.AppendUint16(le.AppendUint16(b, uint16(f.segment)), uint16(len(f.bytes)))
	}
	return le.AppendUint64(le.AppendUint16(le.AppendUint16(b, uint16(f.segment)|addressedBit), uint16(len(f.bytes))), uint64(f.nonce))
}

func (f frame) datagrams(yield func([]byte) bool) {
	for b := f.bytes; len(b) > 0 && yield(b[:min(len(b), f.segment)]); {
		b = b[min(len(b), f.segment):]
	}
}

// A splitter finds the frames in a stream.
type splitter struct {
	current frame // but for its bytes
	left    int   // of those
}

// split passes on the whole datagrams at the start of b, so one frame may come as several. The rest, which is less
// than a datagram or a header, is to be given again with what follows it.
func (s *splitter) split(b []byte, handle func(frame)) (rest []byte, err error) {
	for {
		if s.left == 0 {
			n, err := s.header(b)
			if n == 0 {
				return b, err
			}
			b = b[n:]
		}
		n := s.left
		if len(b) < n {
			n = len(b) - len(b)%s.current.segment
		}
		if n == 0 {
			return b, nil
		}
		f := s.current
		f.bytes, b = b[:n], b[n:]
		s.left -= n
		handle(f)
	}
}

// header returns the length of the header that it has read, or 0 if b does not start with a whole one.
func (s *splitter) header(b []byte) (n int, err error) {
	if len(b) < frameHeader {
		return 0, nil
	}
	first, length := binary.LittleEndian.Uint16(b), int(binary.LittleEndian.Uint16(b[2:]))
	f := frame{segment: int(first &^ addressedBit), addressed: first&addressedBit != 0}
	n = frameHeader
	switch {
	case f.segment == 0 || f.segment > wire.MaxDatagram || length == 0:
		return 0, errFrame
	case !f.addressed:
	case len(b) < frameHeader+nonceLen:
		return 0, nil
	default:
		f.nonce = wire.Nonce(binary.LittleEndian.Uint64(b[frameHeader:]))
		n += nonceLen
	}
	s.current, s.left = f, length
	return n, nil
}
