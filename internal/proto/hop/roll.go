package hop

import (
	"math/bits"
	"slices"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

const (
	// sharedRuns is how many runs a receiver can await the Roll of. One that is overtaken by more is sent again.
	sharedRuns = 4
	runStep    = wire.MaxRollPackets + 1
)

// arrivals are the packets of a shared run that have come, until its Roll says what their numbers are.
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

// Roll accepts the packets of a shared run that have come, under this hop's numbers.
func (h *Hop) Roll(now packet.Time, roll *wire.Roll) {
	i := slices.IndexFunc(roll.Seats[:roll.Count], func(s wire.Seat) bool { return s.Rank == h.Self.Rank })
	if i < 0 {
		return
	}
	seat, come := roll.Seats[i], h.in.arrivals(roll.Run)
	link := wire.Link{QP: seat.QP}
	for mask := come.mask & (1<<roll.Packets - 1); mask != 0; mask &= mask - 1 {
		link.Seq, link.AckNow = seat.First+wire.Seq(bits.TrailingZeros64(mask)), seat.AckNow && mask&(mask-1) == 0
		h.Accept(now, &link)
	}
	if come.marked {
		h.Mark(now, &link)
	}
	*come = arrivals{run: roll.Run}
}
