package wire

import "github.com/braid-collectives/braid/internal/cpu/crc"

// A Reader parses data packets one after another. It accepts what Data.Parse does, and is quicker on a run, whose
// headers differ only in number and block. Its user may change Block, and nothing else.
type Reader struct {
	Data
	// Like says that the packet has the length, sender, hop limit and label, but for the block, of the one before.
	Like bool

	header []byte // of the last packet that was parsed in full; empty if that failed
	length int
	restAt int // where the block ends in it
	// The blocks at which a datagram has only full ones, so that the same payload suits all. That packet's is among them.
	from, to Block
	space    [maxDataHeader]byte
}

// Parse reads a data packet in place.
func (r *Reader) Parse(b []byte) error {
	if r.Like = r.follows(b); !r.Like {
		return r.begin(b)
	}
	n := len(r.header)
	r.Payload = b[n:]
	r.PayloadCRC = PayloadCRC(r.Payload)
	r.AckNow, r.Seq, r.Block = b[7]&flagAckNow != 0, Seq(le.Uint32(b[seqAt:])), r.blockIn(b)
	if le.Uint32(b[crcAt:]) != crc.Update(r.PayloadCRC, b[checkedAt:n]) {
		r.header = nil
		return ErrChecksum
	}
	return nil
}

// blockIn reads the word that ends with the block.
func (r *Reader) blockIn(b []byte) Block {
	return Block(le.Uint64(b[r.restAt-8:]) >> (8 * (blockAt + 8 - r.restAt)))
}

func (r *Reader) follows(b []byte) bool {
	h := r.header
	if len(b) != r.length || len(h) < blockAt || len(b) < len(h) {
		return false
	}
	const varying = 0xffffffff<<(8*crcAt) | flagAckNow<<(8*7) // in the first word
	differ := func(at int) uint64 { return le.Uint64(b[at:]) ^ le.Uint64(h[at:]) }
	block := r.blockIn(b)
	return differ(0)&^varying|differ(8)|differ(seqAt-8)|differ(notesAt)|differ(blockAt-8) == 0 &&
		r.from <= block && block < r.to && string(b[r.restAt:len(h)]) == string(h[r.restAt:])
}

func (r *Reader) begin(b []byte) error {
	r.header = nil
	if err := r.Data.Parse(b); err != nil || len(r.Payload) == 0 {
		return err
	}
	full, per := Block(r.Signature.Count/uint64(r.Width)), Block(r.Signature.BlocksPerDatagram())
	r.from, r.to = 0, max(full+1, per)-per
	if !r.Signature.Reduces() {
		r.from, r.to = 1, r.to+1
	}
	if r.from <= r.Block && r.Block < r.to {
		r.header, r.length = append(r.space[:0], b[:len(b)-len(r.Payload)]...), len(b)
		r.restAt = blockAt + shapeIn(b).countLen()
	}
	return nil
}
