// Package piece puts together the packets that were cut into pieces because they were too long for their path.
package piece

import (
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

const (
	// maxUnfinished bounds the packets that a Reassembler has some pieces of, and so their memory to 4 MiB.
	maxUnfinished = 448
	// timeout is how long a packet's other pieces are awaited.
	timeout = time.Second
)

// A Reassembler serves all hops of a Port. The zero value is ready.
type Reassembler struct {
	unfinished map[packetID]*partial
	ring       partial  // closes the list of them by age: its newer is the oldest, and its older the newest
	spare      *partial // the one that was given up or finished last
}

type packetID struct {
	from          wire.Sender
	id            uint32
	length, count int
}

// A partial is a packet of which some pieces have come.
type partial struct {
	key          packetID
	missing      uint32 // a bit for each piece
	began        packet.Time
	older, newer *partial
	bytes        []byte
}

// Add takes in a piece, and returns its packet if that is now complete. The packet is valid until the next call.
func (r *Reassembler) Add(now packet.Time, p *wire.Piece) []byte {
	id := packetID{p.Sender, p.ID, p.Length, p.Count}
	w := r.ring.older
	if w == nil || w == &r.ring || w.key != id {
		w = r.unfinished[id]
	}
	if w == nil {
		w = r.begin(now, id)
	}
	copy(w.bytes[p.Offset():], p.Part)
	w.missing &^= 1 << p.Index
	if w.missing != 0 {
		return nil
	}
	r.remove(w)
	return w.bytes[:id.length]
}

func (r *Reassembler) begin(now packet.Time, id packetID) *partial {
	if r.unfinished == nil {
		r.unfinished = map[packetID]*partial{}
		r.ring.older, r.ring.newer = &r.ring, &r.ring
	}
	for len(r.unfinished) >= maxUnfinished || len(r.unfinished) > 0 && now-r.ring.newer.began > timeout {
		r.remove(r.ring.newer)
	}
	w := r.spare
	if w == nil {
		w = &partial{bytes: make([]byte, wire.MaxDatagram)}
	}
	r.spare = nil
	*w = partial{key: id, missing: 1<<id.count - 1, began: now, older: r.ring.older, newer: &r.ring, bytes: w.bytes}
	w.older.newer, w.newer.older = w, w
	r.unfinished[id] = w
	return w
}

func (r *Reassembler) remove(w *partial) {
	w.older.newer, w.newer.older = w.newer, w.older
	w.older, w.newer = nil, nil
	delete(r.unfinished, w.key)
	r.spare = w
}
