package dispatch

import (
	"sync/atomic"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

const (
	ringLength = 1024    // datagrams: more than one read brings
	inboxBytes = 4 << 20 // of datagrams, in all the rings to one shard
	cacheLine  = 128     // with the neighbour that is fetched along
)

// A ring carries datagrams from one goroutine to one other.
type ring struct {
	written atomic.Uint64
	end     int // in space, of the latest datagram
	_       [cacheLine]byte
	taken   atomic.Uint64
	_       [cacheLine]byte
	space   []byte
	slots   [ringLength]struct {
		from       packet.Path
		start, end int
		segment    int
	}
}

// newRing returns one of those that lead to a shard from so many others.
func newRing(others int) *ring { return &ring{space: make([]byte, inboxBytes/others)} }

// put drops what does not fit, as a socket would.
func (r *ring) put(from packet.Path, datagram []byte) {
	if len(datagram) <= wire.MaxDatagram {
		r.putRun(packet.Run{Path: from, Segment: len(datagram), Bytes: datagram})
	}
}

func (r *ring) putRun(run packet.Run) {
	at, taken := r.written.Load(), r.taken.Load()
	if at-taken == ringLength {
		return
	}
	start := 0
	if at > taken {
		start = r.place(r.slots[taken%ringLength].start, len(run.Bytes))
	}
	if start < 0 {
		return
	}
	r.end = start + copy(r.space[start:], run.Bytes)
	s := &r.slots[at%ringLength]
	s.from, s.start, s.end, s.segment = run.Path, start, r.end, run.Segment
	r.written.Store(at + 1)
}

// place returns where n bytes fit beside those from oldest on, or -1. The end never catches up with the oldest.
func (r *ring) place(oldest, n int) int {
	wrapped := r.end < oldest
	switch {
	case wrapped && r.end+n < oldest, !wrapped && r.end+n <= len(r.space):
		return r.end
	case !wrapped && n < oldest:
		return 0
	}
	return -1
}

// take passes on what the ring holds now. A nil ring holds nothing.
func (r *ring) take(handle func(packet.Path, []byte)) {
	if r.empty() {
		return
	}
	end := r.written.Load()
	for at := r.taken.Load(); at < end; at++ {
		s := &r.slots[at%ringLength]
		handle(s.from, r.space[s.start:s.end:s.end])
	}
	r.taken.Store(end)
}

// send gives a Sender the runs that the ring holds now.
func (r *ring) send(now packet.Time, to Sender) {
	if r.empty() {
		return
	}
	end := r.written.Load()
	for at := r.taken.Load(); at < end; at++ {
		s := &r.slots[at%ringLength]
		to.Send(now, packet.Run{Path: s.from, Segment: s.segment, Bytes: r.space[s.start:s.end:s.end]})
	}
	to.Flush(now)
	r.taken.Store(end)
}

func (r *ring) empty() bool { return r == nil || r.taken.Load() == r.written.Load() }
