// Package ack is the receiving half of a hop: which packets have arrived, when to acknowledge them, and how much
// credit to give their sender.
package ack

import (
	"math"
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

const (
	// MaxSpan bounds the numbers in use at once, from the oldest unacknowledged to the newest.
	MaxSpan = 1<<15 - 1
	// Every so many packets are acknowledged. Fewer are once the first of them has waited for the acknowledgement delay.
	Every = 16
)

// A Tracker knows which numbers have arrived, and when the next acknowledgement is due.
type Tracker struct {
	next, end wire.Seq // all before next have arrived, and none from end on
	arrived   ranges   // those between
	latest    packet.Time
	due       packet.Time
	pending   pending
}

// pending is what has happened since the last acknowledgement.
type pending struct {
	packets          int
	rails            uint8 // the sender's, on which they came, as a mask
	marked, markedQP uint8
	probed           bool // a duplicate asked to be acknowledged
}

// NewTracker returns a Tracker for packets that are numbered from first.
func NewTracker(first wire.Seq) Tracker { return Tracker{next: first, end: first, due: packet.Never} }

// Accept notes a packet that has come on one of the sender's rails, and reports whether it is new. Its acknowledgement is
// held for at most delay.
func (t *Tracker) Accept(now packet.Time, header *wire.HopHeader, rail int, delay time.Duration) (fresh bool) {
	seq := header.Seq
	inOrder := seq == t.next && t.next == t.end
	if inOrder {
		t.next++
		t.end++
	}
	fresh = inOrder || t.acceptOutOfOrder(seq)
	t.pending.packets++
	t.latest = now
	t.pending.rails |= 1 << rail
	t.pending.probed = t.pending.probed || header.AckNow && !fresh
	if header.AckNow || !inOrder || t.pending.packets >= Every {
		t.due = now
	} else {
		t.due = min(t.due, now+delay)
	}
	return fresh
}

func (t *Tracker) acceptOutOfOrder(seq wire.Seq) bool {
	if ahead := seq.Since(t.next); ahead < 0 || ahead >= MaxSpan || !t.arrived.add(seq) {
		return false
	}
	if seq.Since(t.end) >= 0 {
		t.end = seq + 1
	}
	t.next = t.arrived.advance(t.next)
	return true
}

// Mark notes a router's congestion mark on one of the sender's QPs. The sender is told at once.
func (t *Tracker) Mark(now packet.Time, qp uint8) {
	t.pending.marked = min(t.pending.marked, math.MaxUint8-1) + 1
	t.pending.markedQP = qp
	t.due = now
}

// Next returns the first number that has not arrived, and whether any later one has.
func (t *Tracker) Next() (next wire.Seq, gap bool) { return t.next, t.next != t.end }

// Due is when the next acknowledgement is to go, or packet.Never.
func (t *Tracker) Due() packet.Time { return t.due }

// SetDue changes that, whatever has arrived.
func (t *Tracker) SetDue(at packet.Time) { t.due = at }

// Report fills in what has arrived. With more ranges than an Ack can hold, another is due at once. Probed says that the
// sender has asked again for what it was told before, so acknowledgements may be getting lost.
func (t *Tracker) Report(now packet.Time, a *wire.Ack) (probed bool) {
	a.Next, a.Delay, a.Stamp = t.next, now-t.latest, uint32(now)
	a.Heard, a.Marked, a.QP = t.pending.rails, t.pending.marked, t.pending.markedQP
	t.due = packet.Never
	if t.arrived.report(a) {
		t.due = now
	}
	probed = t.pending.probed
	t.pending = pending{}
	return probed
}
