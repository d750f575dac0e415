package hop

import (
	"time"

	"github.com/braid-collectives/braid/internal/proto/hop/rail"
	"github.com/braid-collectives/braid/internal/proto/packet"
)

// Waiting is the number of fragments that have not been sent yet.
func (h *Hop) Waiting() int { return h.backlog.Len() }

// Ahead is how many of those are of the same job as f.
func (h *Hop) Ahead(f *packet.Fragment) int { return h.backlog.LenOf(f.Token) }

// Busy reports whether any fragment is unsent or unacknowledged.
func (h *Hop) Busy() bool { return h.backlog.Len()+h.out.Len() > 0 }

// Stalled reports whether, for about a second or more, the neighbour has acknowledged nothing that it was sent.
func (h *Hop) Stalled() bool { return h.out.Timer.Stalled() }

// undelivered is the number of packets that are waiting, lost or in flight.
func (h *Hop) undelivered() int { return h.backlog.Len() + h.out.Lost() + h.out.InFlight() }

// Delay is the queueing, beyond the base round trip, that a fragment sent now would meet, with a penalty for
// recent losses and marks. It rises as soon as an acknowledgement is late, and fades while the hop is idle.
func (h *Hop) Delay(now packet.Time) time.Duration {
	h.initRails()
	oldest, _ := h.out.Oldest()
	return h.out.Rails.Delay(now, rail.Load{Packets: h.undelivered(), Limit: h.out.Limit(), OldestPacket: oldest, OldestFrame: h.streams.Oldest()})
}

// Queues reports whether more than so many packets for each rail are waiting, here or in the network, beyond those that
// keep the path busy. If so they are enough to be acknowledged without delay. A long path is paced, and keeps no queue to speak of.
func (h *Hop) Queues(packets int) bool {
	h.initRails()
	return h.out.Rails.Overfills(h.undelivered(), packets)
}

// Outlasts reports whether the hop's packets will keep its link busy for longer than this process ever pauses, and if so
// has the Port's Deadline come when that ends. More would only delay what is sent after them. It is false for a process
// that is not known to be punctual, whose queue the window alone keeps.
func (h *Hop) Outlasts(now packet.Time) bool {
	pause, known := h.port.Jitter.Bound()
	if !known || h.out.InFlight() == 0 {
		return false
	}
	until, known := h.out.Rails.RefillAt(h.undelivered(), h.out.Meter.BusySince(), pause)
	if !known || now >= until {
		return false
	}
	h.out.WakeAt(until)
	return true
}
