package collective

import (
	"github.com/braid-collectives/braid/internal/proto/hop"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

const hopLimit = 15

// borrowed are the parts of Src that a stripe's partials are sent from, by datagram; or later the part of Dst that a
// stream reads its result into. A hop has nearly always had its
// acknowledgement when the result comes. If not, it gets a copy, since the result may overwrite the values, and the
// caller then has the buffer back.
type borrowed [64]packet.Borrowed

// The sender makes partials of this rank's own values.
type sender struct {
	*Config
	coder *coder
	label wire.Label // of the partial being made, which would otherwise escape to the heap
	spare []*borrowed
}

// parent returns the rank that a stripe's partials go to from here, or false if they go to a switch.
func (s *sender) parent(f *inFlight) (wire.Rank, bool) {
	if f.op.setsUp() {
		return f.leader, true
	}
	r := f.delegates.Parent(s.Self.Rank)
	return r, f.via == nil || f.via.Hop == nil || s.Tiers.SameHost(r, s.Self.Rank)
}

// upstream returns the hop that a stripe's partials leave by.
func (s *sender) upstream(f *inFlight) *hop.Hop {
	if r, ok := s.parent(f); ok {
		return s.Peers.At(r).Hop
	}
	return f.via.Hop
}

// partials yields this rank's values for some of a stripe's datagrams. Where nothing is reduced, one empty
// partial says that it is ready for the whole stripe.
func (s *sender) partials(f *inFlight, datagrams uint64, yield func(datagram int, label *wire.Label, values []byte)) {
	op, self, label := f.op, wire.Only(s.Self.Rank), &s.label
	*label = op.label(wire.KindPartial, &f.stripe, 0, &self)
	label.Streamed = op.way.Streamed
	label.Bypass = uint8(len(s.Tiers.Mates(f.leader)) - 1)
	if !op.sig.Reduces() {
		yield(0, label, nil)
		return
	}
	for source := op.source(f.leader); datagrams != 0; {
		i := pop(&datagrams)
		label.Block = f.first + wire.Block(i*op.per)
		if op.coded() {
			yield(i, label, s.coder.partial(op, f.leader, label.Block))
		} else {
			yield(i, label, op.part(source, label.Block, op.per))
		}
	}
}

// send sends all of a stripe's partials.
func (s *sender) send(f *inFlight, h *hop.Hop, short bool) {
	s.partials(f, f.missing, func(datagram int, label *wire.Label, values []byte) {
		label.Short = short
		sendPartial(h, s.borrow(f, datagram, label, values))
	})
}

// resend sends some of a stripe's partials straight to its leader.
func (s *sender) resend(f *inFlight, datagrams uint64) {
	f.direct |= datagrams
	if !f.op.sig.Reduces() {
		f.direct = f.all()
	}
	s.partials(f, datagrams, func(_ int, label *wire.Label, values []byte) {
		label.Short = f.short
		sendPartial(s.Peers.At(f.leader).Hop, s.Pool.Copy(label, values))
		s.Counters.Repaired++
	})
}

// sendPartial takes over the caller's hold.
func sendPartial(h *hop.Hop, fragment *packet.Fragment) {
	fragment.HopLimit = hopLimit
	h.Send(fragment)
	fragment.Release()
}

// borrow returns a fragment for this rank's values of a datagram.
func (s *sender) borrow(f *inFlight, datagram int, label *wire.Label, values []byte) *packet.Fragment {
	if f.datagrams == 1 && !f.op.frames || len(values) == 0 || f.op.coded() { // its acknowledgement is in no hurry, or it is not in Src
		return s.Pool.Copy(label, values)
	}
	if f.borrowed == nil {
		f.borrowed = reuse(&s.spare)
	}
	return s.Pool.Borrow(label, values, &f.borrowed[datagram])
}

// giveBack makes the hops let go of Src, for some of a stripe's datagrams.
func (f *inFlight) giveBack(datagrams uint64) {
	for f.borrowed != nil && datagrams != 0 {
		f.borrowed[pop(&datagrams)].Return()
	}
}

// release is for a stripe that has completed or failed.
func (s *sender) release(f *inFlight) {
	if f.borrowed != nil {
		f.giveBack(f.missing)
		s.spare = append(s.spare, f.borrowed)
		f.borrowed = nil
	}
}

// reuse takes the last of some spare values, or else makes one.
func reuse[T any](spare *[]*T) *T {
	n := len(*spare)
	if n == 0 {
		return new(T)
	}
	last := (*spare)[n-1]
	*spare = (*spare)[:n-1]
	return last
}
