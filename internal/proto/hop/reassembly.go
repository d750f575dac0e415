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
	unfinished     map[wholeID]*whole
	oldest, newest *whole
	spare          *whole // the one that was given up or finished last
}

type wholeID struct {
	from          wire.Sender
	id            uint32
	length, count int
}

// A whole is a packet of which some pieces have come.
type whole struct {
	wholeID
	missing      uint32 // a bit for each piece
	began        packet.Time
	older, newer *whole
	bytes        []byte
}

// add takes in a piece, and returns its packet if that is now complete. The packet is valid until the next call.
func (r *reassembly) add(now packet.Time, p *wire.Piece) []byte {
	id := wholeID{p.Sender, p.ID, p.Length, p.Count}
	w := r.newest
	if w == nil || w.wholeID != id {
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
	return w.bytes[:w.length]
}

func (r *reassembly) begin(now packet.Time, id wholeID) *whole {
	for r.oldest != nil && (len(r.unfinished) >= maxUnfinished || now-r.oldest.began > pieceLife) {
		r.remove(r.oldest)
	}
	w := r.spare
	if w == nil {
		w = &whole{bytes: make([]byte, wire.MaxDatagram)}
	}
	if r.unfinished == nil {
		r.unfinished = map[wholeID]*whole{}
	}
	*w = whole{wholeID: id, missing: 1<<id.count - 1, began: now, older: r.newest, bytes: w.bytes}
	if r.newest != nil {
		r.newest.newer = w
	} else {
		r.oldest = w
	}
	r.unfinished[id], r.newest, r.spare = w, w, nil
	return w
}

func (r *reassembly) remove(w *whole) {
	if w.older != nil {
		w.older.newer = w.newer
	} else {
		r.oldest = w.newer
	}
	if w.newer != nil {
		w.newer.older = w.older
	} else {
		r.newest = w.older
	}
	delete(r.unfinished, w.wholeID)
	w.older, w.newer = nil, nil
	r.spare = w
}
