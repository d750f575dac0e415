package hop

import (
	"math/bits"
	"slices"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

const (
	// sharedRuns is how many runs a receiver can await the Numbering of. One that is overtaken by more is sent again.
	sharedRuns = 4
	runStep    = wire.MaxSharedRun + 1
)

// arrivals are the packets of a shared run that have come, until its Numbering says what their numbers are.
type arrivals struct {
	run    wire.Seq
	mask   uint64
	marked bool
}

// arrivals returns the record of a shared packet's run.
func (in *inbound) arrivals(seq wire.Seq) *arrivals {
	if in.shared == nil {
		in.shared = new([sharedRuns]arrivals)
	}
	run, runs := seq-seq%runStep, in.shared
	if runs[0].run != run {
		i := slices.IndexFunc(runs[:], func(a arrivals) bool { return a.run == run })
		found := arrivals{run: run}
		if i < 0 {
			i = sharedRuns - 1
		} else {
			found = runs[i]
		}
		copy(runs[1:], runs[:i])
		runs[0] = found
	}
	return &runs[0]
}

func (a *arrivals) note(seq wire.Seq) (fresh bool) {
	before := a.mask
	a.mask |= 1 << (seq % runStep)
	return a.mask != before
}

// Numbering accepts the packets of a shared run that have come, under this hop's numbers; or prepares for segments that follow.
func (h *Hop) Numbering(now packet.Time, numbering *wire.Numbering) {
	i := slices.IndexFunc(numbering.Recipients[:numbering.Count], func(r wire.Recipient) bool { return r.Rank == h.Self.Rank })
	if i < 0 {
		return
	}
	if numbering.Length > 0 {
		h.in.expectRun(lead{numbering.Run, numbering.Packets, numbering.Recipients[i]})
		return
	}
	recipient, come := numbering.Recipients[i], h.in.arrivals(numbering.Run)
	header := wire.HopHeader{QP: recipient.QP}
	for mask := come.mask & (1<<numbering.Packets - 1); mask != 0; mask &= mask - 1 {
		header.Seq = recipient.First + wire.Seq(bits.TrailingZeros64(mask))
		header.AckNow = recipient.AckNow && mask&(mask-1) == 0
		h.Accept(now, &header)
	}
	if come.marked {
		h.Mark(now, &header)
	}
	*come = arrivals{run: numbering.Run}
}
