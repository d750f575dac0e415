package shm

import (
	"encoding/binary"
	"errors"
	"sync/atomic"

	"github.com/braid-collectives/braid/internal/proto/packet"
)

// A ring carries runs of datagrams from one process to another. A record is the run's length, its
// datagrams' length and its bytes, and never wraps: a length of 0 sends the reader back to the start.
type ring struct {
	*cursors
	memory []byte
	data   []byte // a power of two long
}

// cursors count bytes, modulo 2^32.
type cursors struct {
	written atomic.Uint32
	_       [cacheLine - 4]byte
	read    atomic.Uint32
	_       [cacheLine - 4]byte
	asleep  atomic.Bool // the reader wants a signal; the writer that clears this owes it one
	// abandoned is set by an end that has forgotten the other. The two may meet again, in another group.
	abandoned atomic.Bool
}

const (
	ringHeader   = 3 * cacheLine
	recordHeader = 8
	recordAlign  = 64
)

var errDamaged = errors.New("the ring is damaged")

func newRing(memory []byte) *ring {
	return &ring{at[cursors](memory, 0), memory, memory[ringHeader:]}
}

// put adds a run, and reports false if there is no room.
func (r *ring) put(run packet.Run) bool {
	written, size := r.written.Load(), roundUp(recordHeader+len(run.Bytes), recordAlign)
	record, skipped := r.from(written), 0
	if len(record) < size {
		skipped = len(record)
	}
	if uint64(written-r.read.Load())+uint64(skipped+size) > uint64(len(r.data)) {
		return false
	}
	if skipped > 0 {
		binary.LittleEndian.PutUint32(record, 0)
		record = r.data
	}
	binary.LittleEndian.PutUint32(record, uint32(len(run.Bytes)))
	binary.LittleEndian.PutUint32(record[4:], uint32(run.Segment))
	copy(record[recordHeader:], run.Bytes)
	r.written.Store(written + uint32(skipped+size))
	return true
}

// from is the data from a cursor to the end: at least one record's header.
func (r *ring) from(cursor uint32) []byte {
	return r.data[cursor&uint32(len(r.data)-1)&^(recordAlign-1):]
}

func (r *ring) empty() bool { return r.written.Load() == r.read.Load() }

// take passes on datagrams where they lie, until the ring is empty or about so many bytes have been taken.
func (r *ring) take(budget int, handle func(datagram []byte)) error {
	for budget > 0 && !r.empty() {
		read := r.read.Load()
		record := r.from(read)
		length, segment, size := binary.LittleEndian.Uint32(record), binary.LittleEndian.Uint32(record[4:]), len(record)
		if length > 0 {
			if length > uint32(len(record)-recordHeader) || segment == 0 || segment > length {
				return errDamaged
			}
			size = roundUp(recordHeader+int(length), recordAlign)
			for i := range ceil(int(length), int(segment)) {
				handle(piece(record[recordHeader:][:length], i, int(segment)))
			}
		}
		r.read.Store(read + uint32(size))
		budget -= size
	}
	return nil
}
