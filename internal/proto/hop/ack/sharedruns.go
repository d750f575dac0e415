package ack

import (
	"slices"

	"github.com/braid-collectives/braid/wire"
)

const (
	// keptRuns is how many shared runs a receiver keeps a record of. One that is overtaken by more is sent again.
	keptRuns = 4
	// RunStep is how far apart the numbers of shared runs are.
	RunStep = wire.MaxSharedRun + 1
)

// SharedRuns matches the packets of shared runs, which have the same numbers for all recipients, with the Numberings
// that give this hop's own. A Numbering follows a run of blocks, and goes before a run of segments. The zero value is ready.
type SharedRuns struct {
	arrived   *[keptRuns]arrivals     // latest first; nil until there are any
	announced *[keptRuns]announcement // likewise
}

// arrivals are the blocks of a run that have come before its Numbering.
type arrivals struct {
	run    wire.Seq
	mask   uint64
	marked bool
}

// An announcement is this end's part of the Numbering for a run of segments.
type announcement struct {
	run     wire.Seq
	packets int
	wire.Recipient
}

// arrivals returns the record of a packet's run.
func (r *SharedRuns) arrivals(seq wire.Seq) *arrivals {
	if r.arrived == nil {
		r.arrived = new([keptRuns]arrivals)
	}
	run, runs := seq-seq%RunStep, r.arrived
	if runs[0].run != run {
		i := slices.IndexFunc(runs[:], func(a arrivals) bool { return a.run == run })
		found := arrivals{run: run}
		if i < 0 {
			i = keptRuns - 1
		} else {
			found = runs[i]
		}
		copy(runs[1:], runs[:i])
		runs[0] = found
	}
	return &runs[0]
}

// Accept notes a block's arrival, and reports whether it is new to its run.
func (r *SharedRuns) Accept(seq wire.Seq) (fresh bool) {
	a := r.arrivals(seq)
	before := a.mask
	a.mask |= 1 << (seq % RunStep)
	return a.mask != before
}

// Mark notes that a block came with a congestion mark.
func (r *SharedRuns) Mark(seq wire.Seq) { r.arrivals(seq).marked = true }

// Take returns which blocks of a run have come, as a mask, and whether any was marked. It forgets them.
func (r *SharedRuns) Take(numbering *wire.Numbering) (mask uint64, marked bool) {
	come := r.arrivals(numbering.Run)
	mask, marked = come.mask&(1<<numbering.Packets-1), come.marked
	*come = arrivals{run: numbering.Run}
	return mask, marked
}

// Announce prepares for the segments that follow a Numbering, in which this end is the given recipient.
func (r *SharedRuns) Announce(numbering *wire.Numbering, self wire.Recipient) {
	if r.announced == nil {
		r.announced = new([keptRuns]announcement)
	}
	copy(r.announced[1:], r.announced[:])
	r.announced[0] = announcement{numbering.Run, numbering.Packets, self}
}

// Renumber gives a shared segment this hop's number, and reports false if its run has not been announced.
func (r *SharedRuns) Renumber(s *wire.Segment) bool {
	for i := 0; r.announced != nil && i < len(r.announced); i++ {
		a := &r.announced[i]
		if index := s.Seq - a.run; index < wire.Seq(a.packets) {
			s.Seq, s.QP = a.First+index, a.QP
			s.AckNow = s.AckNow || a.AckNow && int(index) == a.packets-1
			return true
		}
	}
	return false
}
