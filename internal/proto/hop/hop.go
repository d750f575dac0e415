package hop

import (
	"github.com/braid-collectives/braid/internal/proto/hop/ack"
	"github.com/braid-collectives/braid/internal/proto/hop/backlog"
	"github.com/braid-collectives/braid/internal/proto/hop/egress"
	"github.com/braid-collectives/braid/internal/proto/hop/rail"
	"github.com/braid-collectives/braid/internal/proto/hop/recovery"
	"github.com/braid-collectives/braid/internal/proto/hop/segment"
	"github.com/braid-collectives/braid/internal/proto/hop/streams"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// A Hop is one session with a Neighbour. It passes packets between its parts, which the package's comment lists.
type Hop struct {
	Neighbour
	// MaxCredit, if not 0, is the most packets that the neighbour is told it may have on their way.
	MaxCredit uint16

	port    *Port
	backlog backlog.Backlog
	out     recovery.Sender
	streams streams.Set
	prober  prober

	in         ack.Tracker
	sharedRuns ack.SharedRuns
	frames     segment.Reassembler
	period     int64 // of the Port's Senders, in which it last received

	// These are the scheduler's.
	scheduled bool           // it is among the busy hops
	egress    *egress.Egress // under a policy
}

// Open starts a session.
func (p *Port) Open(cfg Config) *Hop {
	h := &Hop{
		Neighbour: Neighbour{Config: cfg, local: &p.Endpoint},
		port:      p,
		backlog:   backlog.Backlog{OneJob: cfg.Size > 0},
		out:       recovery.NewSender(rail.NewSet(&p.rails), cfg.First),
		in:        ack.NewTracker(cfg.First),
	}
	h.prober = prober{to: &h.Neighbour, out: &h.out, cfg: &p.rails}
	return h
}

// Close ends the session, and lets go of all that is unsent or unacknowledged.
func (h *Hop) Close() {
	h.backlog.Close()
	h.streams.Close()
	h.frames.Close()
	h.port.scheduler.detach(h)
	h.out.Close(h.address)
	h.in.SetDue(packet.Never)
}

// Send queues a fragment, and holds it until it is acknowledged.
func (h *Hop) Send(f *packet.Fragment) {
	class := backlog.ClassOf(f)
	if class == backlog.Results {
		h.port.scheduler.shared.order(f)
	}
	h.backlog.Push(f, class)
	h.port.scheduler.wake(h)
}

// Forget drops what a job has waiting. What is in flight has its numbers, and is still delivered.
func (h *Hop) Forget(job wire.Token) { h.backlog.Forget(job) }

// Recall takes back the fragments that have not been sent, and passes each to take, which must hold one that
// it keeps and may send it on another hop. With unacknowledged it first passes those in flight, each at most
// once; this hop goes on delivering them too.
func (h *Hop) Recall(unacknowledged bool, take func(*packet.Fragment)) {
	if unacknowledged {
		var last *packet.Fragment // the segments of a frame are next to each other
		once := func(f *packet.Fragment) {
			if f != last {
				take(f)
			}
			last = f
		}
		h.out.Recall(packet.Never, func(f *packet.Fragment) bool {
			once(f)
			return true
		})
		h.backlog.RecallCut(once)
		h.streams.Recall(once)
	}
	h.backlog.Drain(take)
}

// Stragglers passes take the results that have been in flight since a time, if the hop has no more than a run and so is not
// itself the cause. take must hold one that it keeps. Each is passed once, as by Recall, and this hop goes on delivering it.
func (h *Hop) Stragglers(since packet.Time, take func(*packet.Fragment)) {
	if h.backlog.Len()+h.out.Len() > packet.RunLength(h.Datagram) {
		return
	}
	h.out.Recall(since, func(f *packet.Fragment) bool {
		wanted := f.Shareable() && !segment.IsFrame(f)
		if wanted {
			take(f)
		}
		return wanted
	})
}

// Longest is the longest datagram that a hop between switches has yet to deliver; 0 if there is none.
func (h *Hop) Longest() (bytes int) {
	length := func(f *packet.Fragment) int {
		if segment.IsFrame(f) {
			return h.Datagram
		}
		return wire.DataHeaderLen(f.Size) + len(f.Payload)
	}
	if h.backlog.Cutting().Fragment != nil || h.streams.Oldest() != packet.Never {
		bytes = h.Datagram
	}
	for f := range h.out.Unacknowledged {
		bytes = max(bytes, length(f))
	}
	for f := range h.backlog.All {
		bytes = max(bytes, length(f))
	}
	return bytes
}

// Spare is about how many bytes Trim would free.
func (h *Hop) Spare() int { return h.out.Spare() + h.backlog.Spare() }

// Trim shrinks the hop's queues to what they hold.
func (h *Hop) Trim() {
	h.out.Trim()
	h.backlog.Trim()
}
