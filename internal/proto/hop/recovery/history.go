package recovery

import (
	"github.com/braid-collectives/braid/internal/proto/hop/ack"
	"github.com/braid-collectives/braid/internal/proto/hop/rail"
	"github.com/braid-collectives/braid/internal/proto/hop/segment"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// A Packet is a fragment, or a segment of one, with its number. It keeps that when it is sent again, on whichever QP, so the
// receiver can drop duplicates.
type Packet struct {
	Seq      wire.Seq
	Part     segment.Part
	Fragment *packet.Fragment
}

type sentPacket struct {
	rail.Transmission
	fragment *packet.Fragment // nil once acknowledged
	first    packet.Time
	part     segment.Part
	lost     bool // it is waiting to be sent again
	recalled bool
}

func (p *sentPacket) inFlight() bool { return p.fragment != nil && !p.lost }

// A History has the packets from the oldest that is unacknowledged to the newest.
type History struct {
	sent           packet.Queue[sentPacket]
	oldest         wire.Seq // the number of sent.At(0)
	firstLost      wire.Seq // no packet before this one is marked lost
	inFlight, lost int
}

// Len is the number of packets, with those between that are acknowledged.
func (h *History) Len() int { return h.sent.Len() }

// Room is how many more may be numbered.
func (h *History) Room() int { return ack.MaxSpan - h.sent.Len() }

// Next is the number of the next.
func (h *History) Next() wire.Seq { return h.oldest + wire.Seq(h.sent.Len()) }

// InFlight is how many are neither acknowledged nor lost.
func (h *History) InFlight() int { return h.inFlight }

// Lost is how many are waiting to be sent again.
func (h *History) Lost() int { return h.lost }

// Oldest returns when the oldest was first sent, and the length of its payload; or packet.Never if there is none.
func (h *History) Oldest() (at packet.Time, payload int) {
	if h.sent.Len() == 0 {
		return packet.Never, 0
	}
	p := h.sent.At(0)
	return p.first, int(p.Bytes)
}

// Unacknowledged yields the fragment of each such packet.
func (h *History) Unacknowledged(yield func(*packet.Fragment) bool) {
	for i := range h.sent.Len() {
		if f := h.sent.At(i).fragment; f != nil && !yield(f) {
			return
		}
	}
}

// Recall offers take the unacknowledged packets that were first sent by a time, but none that it has taken before.
// They are still delivered.
func (h *History) Recall(sentBy packet.Time, take func(*packet.Fragment) (taken bool)) {
	for i := 0; i < h.sent.Len() && h.sent.At(i).first <= sentBy; i++ {
		if p := h.sent.At(i); p.fragment != nil && !p.recalled {
			p.recalled = take(p.fragment)
		}
	}
}

// Spare is about how many bytes Trim would free.
func (h *History) Spare() int { return h.sent.Spare() }

// Trim shrinks the History to what it holds.
func (h *History) Trim() { h.sent.Trim() }

func (h *History) packet(i int) Packet {
	p := h.sent.At(i)
	return Packet{h.oldest + wire.Seq(i), p.part, p.fragment}
}

// covers reports whether an acknowledgement is of numbers that were sent, and not too long ago.
func (h *History) covers(a *wire.Ack) bool {
	next := a.Next.Since(h.oldest)
	return next >= -ack.MaxSpan && next <= h.sent.Len() && (a.Count == 0 || next+int(a.Ranges[a.Count-1].End) <= h.sent.Len())
}

// popAcknowledged removes the packets before the oldest that is unacknowledged, and returns how many they were.
func (h *History) popAcknowledged() (n int) {
	for ; h.sent.Len() > 0 && h.sent.At(0).fragment == nil; n++ {
		h.sent.Pop()
	}
	h.oldest += wire.Seq(n)
	return n
}

// oldestLost returns the index of that packet, of which there must be one.
func (h *History) oldestLost() int {
	i := max(0, h.firstLost.Since(h.oldest))
	for !h.sent.At(i).lost {
		i++
	}
	h.firstLost = h.oldest + wire.Seq(i)
	return i
}

// latestInFlight returns the index of the packet that was sent last, of which there must be one.
func (h *History) latestInFlight() (latest int) {
	var order uint64
	for i := range h.sent.Len() {
		if p := h.sent.At(i); p.inFlight() && p.Order > order {
			latest, order = i, p.Order
		}
	}
	return latest
}
