package streams

import (
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/seal"
	"github.com/braid-collectives/braid/wire"
)

// writeAhead is how much a stream takes from the backlog beyond what its connection has taken. The rest stays where
// results can overtake it, and a payload is still in the cache from its checksum when it is written.
const writeAhead = 128 << 10

// A frame is kept until it is acknowledged, however quickly the connection takes it. These bound what one stream keeps.
const (
	maxKeptFrames = 256
	maxKeptBytes  = 16 << 20
)

// An entry is a preamble and its frame, while they are being written or the frame is unacknowledged.
type entry struct {
	fragment *packet.Fragment // nil if it has no frame; parked once it is written
	sealed   *packet.Fragment // the encrypted payload, until it is written
	length   int              // of the payload
	end      uint32           // the count of payload that acknowledges it
	at       packet.Time
	recalled bool

	head    [wire.PreambleLen + seal.TagLen]byte
	headLen int // 0 until it is encoded
}

func (r *entry) body() []byte {
	switch {
	case r.sealed != nil:
		return r.sealed.Payload
	case r.fragment != nil:
		return r.fragment.Payload
	}
	return nil
}

func sealedRoom(pool *packet.Pool, length int) *packet.Fragment {
	return pool.Get(&wire.Label{}, length+seal.TagLen)
}

// A writer is the sending half of a Stream. It counts bytes of payload, modulo 2^32.
type writer struct {
	cipher  *seal.Cipher // nil unless the hop is sealed
	entries packet.Queue[entry]
	written int // entries
	offset  int // in the next

	queued, sent, acked uint32 // up to the end of an entry
	told                uint32 // the reader's count, as the latest encoded entry has it
}

func (w *writer) pending() bool { return w.written < w.entries.Len() }

func (w *writer) roomy() bool {
	return w.queued-w.sent < writeAhead && w.entries.Len() < maxKeptFrames && w.unacknowledged() < maxKeptBytes
}

func (w *writer) unacknowledged() uint32 { return w.queued - w.acked }

func (w *writer) push(r entry) {
	w.queued += uint32(r.length)
	r.end = w.queued
	w.entries.Push(r)
}

// frames yields the entries that have one, oldest first.
func (w *writer) frames(yield func(*entry) bool) {
	for i := range w.entries.Len() {
		if r := w.entries.At(i); r.fragment != nil && !yield(r) {
			return
		}
	}
}

// unsent appends the entries that are not written, as far as parts has capacity. It encodes each as late as it can, so
// that the news in it is fresh.
func (w *writer) unsent(parts [][]byte, owner Owner, news wire.Preamble) [][]byte {
	skip := w.offset
	for i := w.written; i < w.entries.Len() && len(parts)+2 <= cap(parts); i++ {
		r := w.entries.At(i)
		if r.headLen == 0 {
			w.encode(r, owner, news)
		}
		for _, b := range [...][]byte{r.head[:r.headLen], r.body()} {
			if skip < len(b) {
				parts = append(parts, b[skip:])
			}
			skip = max(0, skip-len(b))
		}
	}
	return parts
}

func (w *writer) encode(r *entry, owner Owner, news wire.Preamble) {
	w.told, r.headLen = news.Received, wire.PreambleLen
	if f := r.fragment; f == nil {
		news.Put(r.head[:], 0, nil, nil)
	} else {
		news.Length = r.length
		if w.cipher == nil {
			news.CRC = f.Checksum()
		}
		header, size := owner.Header(f)
		news.Put(r.head[:], size, &header, &f.Label)
	}
	if w.cipher == nil {
		return
	}
	w.cipher.Seal(r.head[:], r.head[:wire.PreambleLen])
	r.headLen = len(r.head)
	if r.fragment != nil {
		w.cipher.Seal(r.sealed.Payload, r.fragment.Payload)
	}
}

func (w *writer) wrote(n int) (more bool) {
	w.offset += n
	for w.pending() {
		r := w.entries.At(w.written)
		length := r.headLen + len(r.body())
		if r.headLen == 0 || w.offset < length {
			break
		}
		w.offset -= length
		w.written++
		w.sent = r.end
		r.sealed.Release()
		r.sealed = nil
		if r.fragment != nil {
			r.fragment.Park()
		}
	}
	w.acknowledged(w.acked, nil) // entries with no frame are done with
	return w.pending()
}

// acknowledged lets go of the frames that the neighbour's count covers, and reports whether that count is possible.
func (w *writer) acknowledged(received uint32, delivered func(*entry)) bool {
	if received-w.acked > w.queued-w.acked {
		return false
	}
	for ; w.written > 0 && w.entries.At(0).end-w.acked <= received-w.acked; w.written-- {
		r := w.entries.At(0)
		w.acked = r.end
		if r.fragment != nil {
			delivered(r)
			r.fragment.Unpark()
			r.fragment.Release()
		}
		w.entries.Pop()
	}
	return true
}

// abandon lets go of all, and returns how many frames there were.
func (w *writer) abandon(undelivered func(*packet.Fragment)) (frames int) {
	for ; w.entries.Len() > 0; w.written-- {
		r := w.entries.Pop()
		r.sealed.Release()
		if r.fragment == nil {
			continue
		}
		frames++
		if w.written <= 0 || r.fragment.Unpark() {
			undelivered(r.fragment)
		}
		r.fragment.Release()
	}
	*w = writer{}
	return frames
}
