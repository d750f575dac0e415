package steer

import (
	"sync/atomic"

	"github.com/braid-collectives/braid/internal/packet"
	"github.com/braid-collectives/braid/wire"
)

const (
	ringLength = 1024 // datagrams: more than one read brings
	cacheLine  = 128  // with the neighbour that is fetched along
)

// A ring carries datagrams from one goroutine to one other. Its memory grows with use, up to ringLength datagrams.
type ring struct {
	written atomic.Uint64
	_       [cacheLine]byte
	taken   atomic.Uint64
	_       [cacheLine]byte
	slots   [ringLength]struct {
		from     packet.Path
		datagram []byte
	}
}

// put drops what does not fit, as a socket would.
func (r *ring) put(from packet.Path, datagram []byte) {
	if at := r.written.Load(); at-r.taken.Load() < ringLength && len(datagram) <= wire.MaxDatagram {
		s := &r.slots[at%ringLength]
		s.from, s.datagram = from, append(s.datagram[:0], datagram...)
		r.written.Store(at + 1)
	}
}

// take passes on what the ring holds now. A nil ring holds nothing.
func (r *ring) take(handle func(packet.Path, []byte)) {
	if r.empty() {
		return
	}
	end := r.written.Load()
	for at := r.taken.Load(); at < end; at++ {
		handle(r.slots[at%ringLength].from, r.slots[at%ringLength].datagram)
	}
	r.taken.Store(end)
}

func (r *ring) empty() bool { return r == nil || r.taken.Load() == r.written.Load() }
