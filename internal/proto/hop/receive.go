package hop

import (
	"math/bits"
	"slices"

	"github.com/braid-collectives/braid/internal/proto/congestion"
	"github.com/braid-collectives/braid/internal/proto/hop/rail"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// Accept notes a data packet's arrival, and reports whether it is new. A shared one may have come before.
func (h *Hop) Accept(now packet.Time, header *wire.HopHeader) (fresh bool) {
	h.period = h.port.senders.Heard(now, h.period)
	if header.Shared {
		return h.sharedRuns.Accept(header.Seq)
	}
	h.port.scheduler.wake(h)
	fresh = h.in.Accept(now, header, rail.QP(header.QP).Rail(), h.out.Rails.AckDelay())
	if !fresh {
		h.port.Duplicates++
	}
	return fresh
}

// Mark notes that a data packet came with a router's congestion mark, which its sender is told at once.
func (h *Hop) Mark(now packet.Time, header *wire.HopHeader) {
	if header.Shared {
		h.sharedRuns.Mark(header.Seq)
		return
	}
	h.in.Mark(now, header.QP)
	h.port.scheduler.wake(h)
}

// Numbering accepts the packets of a shared run that have come, under this hop's numbers; or prepares for segments that follow.
func (h *Hop) Numbering(now packet.Time, numbering *wire.Numbering) {
	i := slices.IndexFunc(numbering.Recipients[:numbering.Count], func(r wire.Recipient) bool { return r.Rank == h.Self.Rank })
	if i < 0 {
		return
	}
	self := numbering.Recipients[i]
	if numbering.Length > 0 {
		h.sharedRuns.Announce(numbering, self)
		return
	}
	mask, marked := h.sharedRuns.Take(numbering)
	header := wire.HopHeader{QP: self.QP}
	for ; mask != 0; mask &= mask - 1 {
		header.Seq = self.First + wire.Seq(bits.TrailingZeros64(mask))
		header.AckNow = self.AckNow && mask&(mask-1) == 0
		h.Accept(now, &header)
	}
	if marked {
		h.Mark(now, &header)
	}
}

// Expects reports whether some of a segment's frame has come already, so that it needs no more memory.
func (h *Hop) Expects(s *wire.Segment) bool { return h.frames.Expects(s) }

// Assemble takes in a segment. If that completes its frame, it reads the frame into d, and returns its fragment for the
// caller to release. Unless keep is nil, it is shown the memory for each new frame, and may have the frame thrown away.
func (h *Hop) Assemble(now packet.Time, s *wire.Segment, marked bool, keep func(*packet.Fragment) bool, d *wire.Data) (*packet.Fragment, error) {
	if s.Shared && !h.sharedRuns.Renumber(s) || !h.frames.Admits(s) {
		return nil, nil // it is sent again
	}
	header := wire.HopHeader{Seq: s.Seq, QP: s.QP, AckNow: s.AckNow}
	if marked {
		h.Mark(now, &header)
	}
	if !h.Accept(now, &header) {
		return nil, nil
	}
	return h.frames.Add(s, h.port.Pool, keep, d)
}

// Intake returns the first number that has not arrived from the neighbour, and whether any later one has.
func (h *Hop) Intake() (next wire.Seq, gap bool) { return h.in.Next() }

// Acknowledged handles an acknowledgement, and reports whether it belongs to this session.
func (h *Hop) Acknowledged(now packet.Time, a *wire.Ack) bool {
	if !h.out.Acknowledged(now, a, h.Datagram) {
		return false
	}
	changed := h.out.Rails.Retarget(min(congestion.Punctuality(a.Punctuality), h.port.Jitter.Punctuality()))
	h.port.retargeted = h.port.retargeted || changed
	return true
}

// Absorbs reports whether packets of a kind are for Hop.Absorb.
func Absorbs(kind wire.Kind) bool { return kind == wire.KindPiece || kind == wire.KindMTUProbe }

// Absorb handles a packet that is the hop's own business. If that was the last piece of another packet, it returns
// that one and its kind, for the caller to handle as if it had come whole.
func (h *Hop) Absorb(now packet.Time, kind wire.Kind, datagram []byte) (wire.Kind, []byte, error) {
	if kind == wire.KindMTUProbe {
		return 0, nil, h.prober.receive(now, datagram)
	}
	whole, err := h.port.Reassemble(now, datagram)
	kind, _, _ = wire.Peek(whole)
	return kind, whole, err
}
