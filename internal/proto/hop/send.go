package hop

import (
	"cmp"
	"slices"

	"github.com/braid-collectives/braid/internal/proto/hop/ack"
	"github.com/braid-collectives/braid/internal/proto/hop/backlog"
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
	o := &h.out
	a := wire.Ack{Sender: h.Self, Credit: h.port.senders.Credit(h.port.buffer, h.Datagram), Punctuality: uint8(h.punctuality())}
	if h.MaxCredit > 0 {
		a.Credit = min(a.Credit, max(1, uint16(float64(h.MaxCredit)/stretch(h.Distance()))))
	}
	probed := h.in.Report(now, &a)
	bytes := h.writeAck(o.ackQP, &a)
	if o.egress != nil {
		o.egress.pay(now, volume{1, bytes})
	}
	// A probe for what has arrived already suggests that acknowledgements do not get through on this QP.
	if next := o.nextAckQP(now); probed && next != o.ackQP {
		o.ackQP = next
		h.writeAck(next, &a)
	}
	// The next QP may be on a dead rail too, so for a while every rail gets a copy.
	if probed || o.timer.timeouts > 0 {
		o.copyAcksUntil = now + maxBackoff
	}
	for i := range uint8(len(o.rails)) {
		if now < o.copyAcksUntil && i != o.ackQP.rail {
			h.writeAck(qpAddr{i, o.ackQP.source}, &a)
		}
	}
}

func (h *Hop) writeAck(via qpAddr, a *wire.Ack) (bytes int) {
	datagram := h.Seal.Seal(a.Append(h.port.out.Tail()))
	h.port.out.Control(h.pathFrom(via), datagram)
	h.CountDatagrams(1, len(datagram))
	return len(datagram)
}

// sendProbe repeats a packet after a timeout.
func (h *Hop) sendProbe(now packet.Time) {
	h.initRails()
	seq, f := h.out.takeProbe(now)
	via := h.out.lastProbe.via
	h.port.Resent++
	h.out.meter.Probes++
	h.write(h.pathOf(via), via, seq, f, true)
	h.probeMTU(now, via)
}

// sendRun sends at most so many packets on one QP, if the windows allow: lost ones first, then those of q. Or else it
// gives a frame to a stream.
// With egressWindow the caller has checked them against a window that takes the place of a lone rail's own.
func (h *Hop) sendRun(now packet.Time, q *backlog.Queue, most int, egressWindow bool) volume {
	o := &h.out
	ready := o.lost + min(h.datagramsReady(now, q), ack.MaxSpan-o.sent.Len())
	if ready == 0 {
		return h.streamFrame(now, q)
	}
	h.initRails()
	g := grant{n: min(ready, most, o.limit()-o.inFlight), ackNow: true}
	if !egressWindow || len(o.rails) > 1 {
		g = o.allow(now, ready, min(most, packet.RunLength(h.Datagram)))
	}
	if g.n <= 0 {
		return volume{}
	}
	via := h.nextQP(now, g.rail)
	path, bytes := h.pathOf(via), 0
	var seq wire.Seq
	var f *packet.Fragment
	for i := range g.n {
		if o.lost > 0 {
			seq, f = o.takeLost(now, via)
			h.port.Resent++
		} else {
			var p segment.Part
			f, p = h.takeDatagram(q)
			seq = o.add(now, via, f, p)
			h.port.Sent++
		}
		bytes += h.write(path, via, seq, f, g.ackNow && i == g.n-1)
	}
	h.backlog.EndTurn()
	test := h.endRun(now, via, g.n, seq, f)
	return volume{g.n + test.packets, bytes + test.bytes}
}

func (h *Hop) nextQP(now packet.Time, rail int) qpID {
	return newQPID(rail, h.out.rails[rail].nextQP(now, h.port.StaticQPs))
}

// endRun follows a run of n packets, and is given the last. A copy of that may go to test a rail that is down.
func (h *Hop) endRun(now packet.Time, via qpID, n int, seq wire.Seq, f *packet.Fragment) (test volume) {
	o, r := &h.out, &h.out.rails[via.rail()]
	if 4*len(f.Payload) > h.Datagram || n > 1 { // lone small packets stay on one QP, and so in one system call
		r.quota -= n
	}
	r.pacer.CatchUp = 0
	if r.window.Long() {
		r.pacer.CatchUp = o.target / 4
	}
	r.pacer.Sent(now, n, o.pacedWindow(r), r.window.Spread(r.roundTrip.Recent()))
	if down, due := o.dueTest(now); due {
		h.port.Resent++
		o.meter.Probes++
		test = volume{1, h.write(h.pathOf(down), down, seq, f, false)}
		o.rails[down.rail()].lost(now, now, f) // the rail may be down because its MTU has fallen
		h.probeMTU(now, down)
	}
	h.probeMTU(now, via)
	return test
}

// write adds a data packet to the outbox, in pieces if it is too long for its rail.
func (h *Hop) write(path packet.Path, via qpID, seq wire.Seq, f *packet.Fragment, ackNow bool) (bytes int) {
	header := wire.HopHeader{Sender: h.Self, Seq: seq, QP: uint8(via), Level: f.Level, HopLimit: f.HopLimit, AckNow: ackNow}
	p := h.port
	var datagram []byte
	if segment.IsFrame(f) {
		datagram = h.encodeSegment(&header, f, h.out.sent.At(seq.Since(h.out.oldest)).part)
	} else {
		datagram = h.encode(&header, f)
	}
	h.level = f.Level
	path.Class = p.Marks[f.Level]
	bytes = len(datagram) + h.Seal.Overhead()
	if limit := h.out.rails[via.rail()].mtu.Limit(); bytes <= limit {
		p.out.Data(path, h.Seal.Seal(datagram))
	} else {
		bytes = p.sendPieces(h.Seal, path, datagram, &seq, limit)
		p.Cut++
	}
	h.Bytes.Sent += uint64(bytes)
	h.CountDatagrams(1, bytes)
	return bytes
}

// packetLength is that of a fragment with its header, unsealed.
func (h *Hop) packetLength(f *packet.Fragment) int {
	return f.HeaderLen(cmp.Or(f.Size, h.Size), h.Self.Rank) + len(f.Payload)
}

// encode writes a data packet at the outbox's tail: the payload first, since that gives its checksum.
func (h *Hop) encode(header *wire.HopHeader, f *packet.Fragment) []byte {
	size := h.Size
	if f.Size != 0 {
		header.Token, size = f.Token, f.Size
	}
	n := f.HeaderLen(size, header.Rank)
	datagram := slices.Grow(h.port.out.Tail(), n+len(f.Payload))[:n+len(f.Payload)]
	wire.AppendData(datagram[:0], size, header, &f.Label, nil, f.CopyTo(datagram[n:]))
	return datagram
}
