package hop

import (
	"slices"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// The classes of a job's waiting data, in the order that they are served.
const (
	signals = iota // with no payload: they cost nothing, and others wait for them
	results
	partials
	classes
)

// A backlog is what one job has waiting at a hop. On a hop that carries many, their backlogs take turns, so
// that none waits behind another's.
type backlog struct {
	token  wire.Token
	level  uint8
	queues [classes]packet.Queue[*packet.Fragment]
}

func (b *backlog) len() int {
	return b.queues[signals].Len() + b.queues[results].Len() + b.queues[partials].Len()
}

// first returns the first queue, up to the given class, that has anything; or else that class's.
func (b *backlog) first(class int) *packet.Queue[*packet.Fragment] {
	for earlier := range class {
		if b.queues[earlier].Len() > 0 {
			return &b.queues[earlier]
		}
	}
	return &b.queues[class]
}

func (h *Hop) backlogOf(f *packet.Fragment) *backlog {
	var spare *backlog
	for _, b := range h.backlogs {
		if b.token == f.Token || h.Size > 0 { // it has only one job
			return b
		} else if b.len() == 0 {
			spare = b
		}
	}
	if spare == nil {
		spare = new(backlog)
		h.backlogs = append(h.backlogs, spare)
	}
	spare.token = f.Token
	return spare
}

// Send queues a fragment, and holds it until it is acknowledged.
func (h *Hop) Send(f *packet.Fragment) {
	b, class := h.backlogOf(f), partials
	if len(f.Payload) == 0 {
		class = signals
	} else if f.Kind == wire.KindResult {
		class = results
		h.port.order(f)
	}
	b.level = f.Level
	b.queues[class].Push(f.Hold())
	h.waiting++
	h.port.wake(h)
}

// Waiting is the number of fragments that have not been sent yet.
func (h *Hop) Waiting() int { return h.waiting }

// Ahead is how many of those are of the same job as f.
func (h *Hop) Ahead(f *packet.Fragment) int { return h.backlogOf(f).len() }

// nextBacklog returns the one whose turn it is, of those in the lanes of a mask; or else an empty one.
func (h *Hop) nextBacklog(lanes uint16) *backlog {
	for i := range h.backlogs {
		at := (h.turn + i) % len(h.backlogs)
		if b := h.backlogs[at]; b.len() > 0 && lanes&h.port.laneBit(b.level) != 0 {
			h.turn = at
			return b
		}
	}
	return &h.port.nothing
}

// takeWaiting empties the backlogs. take may queue the fragment again, and must hold one that it keeps.
func (h *Hop) takeWaiting(take func(*packet.Fragment)) {
	for _, b := range h.backlogs {
		h.empty(b, take)
	}
}

func (h *Hop) empty(b *backlog, take func(*packet.Fragment)) {
	for class := range b.queues {
		for range b.queues[class].Len() {
			f := b.queues[class].Pop()
			h.waiting--
			take(f)
			f.Release()
		}
	}
}

// Forget drops what a job has waiting. What is in flight has its numbers, and is still delivered.
func (h *Hop) Forget(job wire.Token) {
	for _, b := range h.backlogs {
		if b.token == job {
			h.empty(b, func(*packet.Fragment) {})
		}
	}
}

// Longest is the longest datagram that a hop between switches has yet to deliver; 0 if there is none.
func (h *Hop) Longest() (bytes int) {
	measure := func(f *packet.Fragment) {
		if f != nil {
			bytes = max(bytes, wire.DataHeaderLen(f.Size)+len(f.Payload))
		}
	}
	for i := range h.out.sent.Len() {
		measure(h.out.sent.At(i).fragment)
	}
	for _, b := range h.backlogs {
		for class := range b.queues {
			for i := range b.queues[class].Len() {
				measure(*b.queues[class].At(i))
			}
		}
	}
	return bytes
}

// backlogBytes is the memory of an empty backlog.
const backlogBytes = 256

// Spare is about how many bytes Trim would free.
func (h *Hop) Spare() int {
	bytes := h.out.sent.Spare()
	for _, b := range h.backlogs {
		for class := range b.queues {
			bytes += b.queues[class].Spare()
		}
		if h.needless(b) {
			bytes += backlogBytes
		}
	}
	return bytes
}

func (h *Hop) needless(b *backlog) bool { return h.Size == 0 && b.len() == 0 }

// Trim shrinks the hop's queues to what they hold.
func (h *Hop) Trim() {
	h.out.sent.Trim()
	h.backlogs = slices.DeleteFunc(h.backlogs, h.needless)
	for _, b := range h.backlogs {
		for class := range b.queues {
			b.queues[class].Trim()
		}
	}
}
