package wire

import (
	"math"
	"time"

	"github.com/braid-collectives/braid/internal/cpu/crc"
)

// Lengths on a stream. Both are fixed, so that a reader always knows how much to ask for.
const (
	OpeningLen = senderLen + 2 + 4 + SaltLen
	// PreambleLen is that of a Preamble, which a frame's payload follows.
	PreambleLen = preambleFixedLen + maxDataHeader
	SaltLen     = 16

	preambleFixedLen = 20
)

// Opening is the first thing that the dialler says on a stream. With its Sender it names the hop that the stream is for.
// The listener answers with a salt of its own.
type Opening struct {
	To      Rank // 0 unless the listener is a rank
	Session Seq  // the hop's first number
	Salt    [SaltLen]byte
}

func (*Opening) kind() Kind { return kindOpening }

func (o *Opening) code(c *coder) {
	number(c, &o.To)
	number(c, &o.Session)
	for i := range o.Salt {
		number(c, &o.Salt[i])
	}
}

// A Preamble goes before each frame on a stream, and now and then by itself.
type Preamble struct {
	Length   int           // of the payload that follows; 0 if there is no frame
	CRC      uint32        // its PayloadCRC; 0 on a sealed stream
	Received uint32        // the bytes of payload that have come the other way, modulo 2^32
	Held     time.Duration // since the latest of them came; at most 4.29 s
}

// Put writes PreambleLen bytes. The header and label are of the frame, if there is one.
func (p *Preamble) Put(dst []byte, size int, hop *HopHeader, label *Label) {
	b := le.AppendUint32(le.AppendUint32(dst[:4], uint32(p.Length)), p.CRC)
	b = le.AppendUint32(le.AppendUint32(b, p.Received), uint32(min(max(p.Held, 0), math.MaxUint32)))
	if p.Length > 0 {
		b = AppendData(b, size, hop, label, nil, 0)
	}
	clear(dst[len(b):PreambleLen])
	le.PutUint32(dst, crc.Update(0, dst[4:PreambleLen]))
}

// Parse reads a preamble, and into d the head of its frame, if it has one.
func (p *Preamble) Parse(b []byte, d *Data) error {
	switch {
	case len(b) != PreambleLen:
		return ErrTruncated
	case le.Uint32(b) != crc.Update(0, b[4:]):
		return ErrChecksum
	case le.Uint32(b[4:]) > MaxFrame:
		return ErrMalformed
	}
	*p = Preamble{int(le.Uint32(b[4:])), le.Uint32(b[8:]), le.Uint32(b[12:]), time.Duration(le.Uint32(b[16:]))}
	rest, head := b[preambleFixedLen:], 0
	if p.Length > 0 {
		head = min(len(rest), headerLen(rest))
		if err := d.parseHead(rest[:head], p.Length); err != nil {
			return err
		}
	}
	if !allZero(rest[head:]) {
		return ErrMalformed
	}
	return nil
}
