package hop

import (
	"github.com/braid-collectives/braid/internal/proto/hop/backlog"
	"github.com/braid-collectives/braid/internal/proto/hop/rail"
	"github.com/braid-collectives/braid/internal/proto/hop/recovery"
	"github.com/braid-collectives/braid/internal/proto/hop/segment"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// A volume is what has been written to the outbox.
type volume struct{ packets, bytes int }

// acknowledge sends the acknowledgements that are due.
func (h *Hop) acknowledge(now packet.Time) {
	for now >= h.in.Due() && h.hasPath() {
		h.sendAck(now)
	}
}

func (h *Hop) sendAck(now packet.Time) {
	h.initRails()
	rails := &h.out.Rails
	a := wire.Ack{Sender: h.Self, Credit: h.port.senders.Credit(h.port.buffer, h.Datagram)}
	if h.MaxCredit > 0 {
		a.Credit = min(a.Credit, max(1, uint16(float64(h.MaxCredit)/recovery.CreditScale(rails.Distance()))))
	}
	if rails.Distance() != 0 { // an end that does not know the round trip may hold acknowledgements for as long as any
		a.Punctuality = uint8(h.port.Jitter.Punctuality())
	}
	probed := h.in.Report(now, &a)
	var room [1 + wire.MaxRails]rail.Addr
	bytes := 0
	for _, via := range rails.Acks.Append(room[:0], now, rails.List, probed, h.out.Timer.TimedOut()) {
		bytes = h.writeAck(via, &a)
	}
	if h.egress != nil {
		h.egress.Pay(now, 1, bytes)
	}
}

// sendProbe repeats a packet after a timeout.
func (h *Hop) sendProbe(now packet.Time) {
	h.initRails()
	p, qp := h.out.TakeProbe(now)
	via := h.route(h.out.Rails.List, qp)
	h.port.Resent++
	h.writeData(&via, p, true)
	h.prober.probeMTU(now, qp)
}

// sendRun sends at most so many packets on one QP, if the windows allow: lost ones first, then those of q. Or else it
// gives a frame to a stream.
// With egressWindow the caller has checked them against a window that takes the place of a lone rail's own.
func (h *Hop) sendRun(now packet.Time, q *backlog.Queue, most int, egressWindow bool) volume {
	out := &h.out
	ready := out.Lost() + min(h.datagramsReady(now, q), out.Room())
	if ready == 0 {
		return h.streamFrame(now, q)
	}
	h.initRails()
	var g rail.Grant
	if egressWindow && len(out.Rails.List) == 1 {
		g = rail.Grant{Packets: min(ready, most, out.Limit()-out.InFlight()), AckNow: true}
	} else {
		g = out.Allow(now, ready, min(most, packet.RunLength(h.Datagram)))
	}
	if g.Packets <= 0 {
		return volume{}
	}
	via := h.route(out.Rails.List, out.Rails.List[g.Rail].NextQP(now, h.port.StaticQPs))
	var p recovery.Packet
	bytes := 0
	for i := range g.Packets {
		if out.Lost() > 0 {
			p = out.TakeLost(now, via.qp)
			h.port.Resent++
		} else {
			p = h.takeNew(now, q, via.qp)
			h.port.Sent++
		}
		bytes += h.writeData(&via, p, g.AckNow && i == g.Packets-1)
	}
	h.backlog.EndTurn()
	test := h.endRun(now, via.qp, g.Packets, p)
	return volume{g.Packets + test.packets, bytes + test.bytes}
}

// datagramsReady is how many datagrams may be sent next from a queue, without a change between frames and others.
func (h *Hop) datagramsReady(now packet.Time, q *backlog.Queue) int {
	if c := h.backlog.Cutting(); c.Fragment != nil {
		run := SegmentRun(h.Datagram)
		return min(c.Count-c.Next, run-c.Next%run) // hops that share a frame keep to the same runs
	}
	for i := 0; h.backlog.Frames() > 0 && i < q.Len(); i++ {
		switch f := *q.At(i); {
		case !segment.IsFrame(f):
		case i > 0 || h.streamsTake(now, f):
			return i
		default:
			return min(h.segmentsOf(f), SegmentRun(h.Datagram))
		}
	}
	return q.Len()
}

// takeNew numbers the next datagram that datagramsReady has counted.
func (h *Hop) takeNew(now packet.Time, q *backlog.Queue, via rail.QP) recovery.Packet {
	if h.backlog.Cutting().Fragment == nil {
		f := *q.At(0)
		if !segment.IsFrame(f) {
			return h.out.Add(now, via, h.backlog.Pop(q), segment.Part{})
		}
		h.backlog.BeginCut(q, h.segmentsOf(f))
		h.port.Frames++
	}
	f, part := h.backlog.NextSegment()
	return h.out.Add(now, via, f, part)
}

// endRun follows a run of n packets, and is given the last. A copy of that may go to test a rail that is down.
func (h *Hop) endRun(now packet.Time, qp rail.QP, n int, last recovery.Packet) (test volume) {
	rails, payload := h.out.Rails.List, len(last.Fragment.Payload)
	h.out.EndRun(now, qp, n, 4*payload <= h.Datagram)
	if down, due := rails.DueTest(now); due {
		via := h.route(rails, down)
		h.port.Resent++
		h.out.Meter.Probes++
		test = volume{1, h.writeData(&via, last, false)}
		rails.Of(down).SuspectMTU(now, now, payload) // the rail may be down because its MTU has fallen
		h.prober.probeMTU(now, down)
	}
	h.prober.probeMTU(now, qp)
	return test
}
