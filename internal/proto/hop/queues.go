package hop

import (
	"github.com/braid-collectives/braid/internal/proto/hop/ack"
	"github.com/braid-collectives/braid/internal/proto/packet"
)

// leastAhead packets keep a link busy from one acknowledgement to the next, and through some error in its rate.
const leastAhead = ack.Every + ack.Every/2

// Queues reports whether more than so many packets for each rail are waiting, here or in the network, beyond those that
// keep the path busy. If so they are enough to be acknowledged without delay. A long path is paced, and keeps no queue to speak of.
func (h *Hop) Queues(packets int) bool {
	h.initRails()
	o := &h.out
	excess := h.backlog.Len() + o.lost + o.inFlight
	for i := range o.rails {
		r := &o.rails[i]
		if r.window.Long() {
			return false
		}
		excess -= max(packets, ack.Every) + r.pipe.Size(r.window.Floor()+o.reverse.Queued(), ack.MaxSpan)
	}
	return excess > 0
}

// Outlasts reports whether the hop's packets will keep its link busy for longer than this process ever pauses, and if so
// has the Port's Deadline come when that ends. More would only delay what is sent after them. It is false for a process
// that is not known to be punctual, whose queue the window alone keeps.
func (h *Hop) Outlasts(now packet.Time) bool {
	o := &h.out
	pause, known := h.port.Jitter.Bound()
	if !known || len(o.rails) != 1 || o.rails[0].window.Long() || o.inFlight == 0 {
		return false
	}
	drain := &o.rails[0].drain
	until := drain.EmptyAt(h.backlog.Len()+o.lost+o.inFlight, o.meter.BusySince()) - max(pause, drain.Takes(leastAhead))
	if now >= until {
		return false
	}
	o.pacedAt = min(o.pacedAt, until)
	return true
}
