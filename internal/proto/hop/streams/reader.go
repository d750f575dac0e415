package streams

import (
	"errors"

	"github.com/braid-collectives/braid/internal/cpu/crc"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/seal"
	"github.com/braid-collectives/braid/wire"
)

// errRefused ends a stream for whose frame the Owner has no place.
var errRefused = errors.New("no place for a frame")

// A reader is the receiving half of a Stream. It asks for the rest of a payload and the next preamble together, so
// that a frame takes one read, straight to its place.
type reader struct {
	cipher *seal.Cipher // nil unless the hop is sealed
	next   [wire.PreambleLen + seal.TagLen]byte
	have   int // of next

	preamble wire.Preamble
	head     wire.Data
	frame    *packet.Fragment // nil between frames
	sealed   *packet.Fragment // what is read in its place, if there is a cipher
	at       int              // in either
	crc      uint32           // so far
	err      error

	// received counts bytes of payload, modulo 2^32. The last of a frame counts only once that has proved intact.
	whole, received uint32
	latest          packet.Time
}

func (r *reader) preambleLen() int {
	if r.cipher == nil {
		return wire.PreambleLen
	}
	return len(r.next)
}

func (r *reader) space() (payload, preamble []byte) {
	switch {
	case r.sealed != nil:
		payload = r.sealed.Payload[r.at:]
	case r.frame != nil:
		payload = r.frame.Payload[r.at:]
	}
	return payload, r.next[r.have:r.preambleLen()]
}

func (r *reader) filled(n int) {
	payload, _ := r.space()
	got := min(n, len(payload))
	r.at += got
	r.have += n - got
	switch {
	case got == 0:
	case r.sealed == nil:
		r.crc = crc.Update(r.crc, payload[:got])
		if got == len(payload) && r.crc != r.preamble.CRC {
			r.err = wire.ErrChecksum
		}
	case got == len(payload):
		r.err = r.cipher.Open(r.frame.Payload, r.sealed.Payload)
	}
}

// progress counts what has been read of a frame. Once that is complete and intact, it gives up its hold to the caller.
func (r *reader) progress(now packet.Time) (complete *packet.Fragment) {
	if r.frame == nil || r.at == 0 || r.err != nil {
		return nil
	}
	r.latest = now
	if rest, _ := r.space(); len(rest) > 0 {
		r.received = r.whole + uint32(min(r.at, r.preamble.Length-1))
		return nil
	}
	r.whole += uint32(r.preamble.Length)
	r.received = r.whole
	complete, r.frame = r.frame, nil
	r.sealed.Release()
	r.sealed = nil
	return complete
}

func (r *reader) hasPreamble() bool { return r.have == r.preambleLen() }

func (r *reader) parsePreamble() error {
	r.have = 0
	if r.cipher != nil {
		if err := r.cipher.Open(r.next[:], r.next[:]); err != nil {
			return err
		}
	}
	return r.preamble.Parse(r.next[:wire.PreambleLen], &r.head)
}

// begin takes over the hold on the fragment that the preamble's payload is to be read into.
func (r *reader) begin(f *packet.Fragment, pool *packet.Pool) {
	r.frame, r.at, r.crc = f, 0, 0
	if r.cipher != nil {
		r.sealed = sealedRoom(pool, r.preamble.Length)
	}
}

func (r *reader) abandon() {
	r.frame.Release()
	r.sealed.Release()
	r.frame, r.sealed = nil, nil
}
