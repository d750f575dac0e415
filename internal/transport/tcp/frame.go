package tcp

import (
	"encoding/binary"
	"errors"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// A frame is a run: the length of its datagrams, the length of them all, and then their bytes.
const frameHeader = 4

var errFrame = errors.New("malformed frame")

func appendFrameHeader(b []byte, r packet.Run) []byte {
	return binary.LittleEndian.AppendUint16(binary.LittleEndian.AppendUint16(b, uint16(r.Segment)), uint16(len(r.Bytes)))
}

// A splitter finds the datagrams in a stream.
type splitter struct{ segment, left int } // of the current frame

// split passes on the whole datagrams at the start of b. The rest, which is less than one, is to be
// given again with what follows it.
func (s *splitter) split(b []byte, handle func(datagram []byte)) (rest []byte, err error) {
	for {
		if s.left == 0 {
			if len(b) < frameHeader {
				return b, nil
			}
			s.segment, s.left = int(binary.LittleEndian.Uint16(b)), int(binary.LittleEndian.Uint16(b[2:]))
			b = b[frameHeader:]
			if s.segment == 0 || s.segment > wire.MaxDatagram || s.left == 0 {
				return nil, errFrame
			}
		}
		n := min(s.segment, s.left)
		if len(b) < n {
			return b, nil
		}
		handle(b[:n])
		b, s.left = b[n:], s.left-n
	}
}
