package hop

import (
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

const (
	// maxUnfinished bounds the packets that a Port has some pieces of, and so their memory to 4 MiB.
	maxUnfinished = 448
	// pieceLife is how long a packet's other pieces are awaited.
	pieceLife = time.Second
)

// reassembly puts packets together from their pieces, for all hops of a Port.
type reassembly struct {
	unfinished map[wholeID]*whole
	ring       whole  // closes the list of them by age: its newer is the oldest, and its older the newest
	spare      *whole // the one that was given up or finished last
}

type wholeID struct {
	from          wire.Sender
	id            uint32
	length, count int
}

// A whole is a packet of which some pieces have come.
type whole struct {
	key          wholeID
	missing      uint32 // a bit for each piece
	began        packet.Time
	older, newer *whole
	bytes        []byte
}

// add takes in a piece, and returns its packet if that is now complete. The packet is valid until the next call.
func (r *reassembly) add(now packet.Time, p *wire.Piece) []byte {
	id := wholeID{p.Sender, p.ID, p.Length, p.Count}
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

func (r *reassembly) begin(now packet.Time, id wholeID) *whole {
	if r.unfinished == nil {
		r.unfinished = map[wholeID]*whole{}
		r.ring.older, r.ring.newer = &r.ring, &r.ring
	}
	for len(r.unfinished) >= maxUnfinished || len(r.unfinished) > 0 && now-r.ring.newer.began > pieceLife {
		r.remove(r.ring.newer)
	}
	w := r.spare
	if w == nil {
		w = &whole{bytes: make([]byte, wire.MaxDatagram)}
	}
	r.spare = nil
	*w = whole{key: id, missing: 1<<id.count - 1, began: now, older: r.ring.older, newer: &r.ring, bytes: w.bytes}
	w.older.newer, w.newer.older = w, w
	r.unfinished[id] = w
	return w
}

func (r *reassembly) remove(w *whole) {
	w.older.newer, w.newer.older = w.newer, w.older
	w.older, w.newer = nil, nil
	delete(r.unfinished, w.key)
	r.spare = w
}
