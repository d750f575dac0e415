package collective

import (
	"slices"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// A reduction is a stripe at its leader. It may begin before the leader has made the call, since partials carry their
// signature. Unlike calls each get their own, and none of those ever finishes.
type reduction struct {
	layout
	stripe
	ledger  ledger             // of the other ranks; and of the leader, if its values came back from a switch
	sums    []*packet.Fragment // by block, wide, until it is finished
	results []*packet.Fragment // by datagram, from then on

	entered bool   // the leader has started it too
	place   uint64 // there in its window
	until   uint64 // the position up to which it is kept
	// audience is whom a switch is to give the results: the hosts' delegates.
	audience wire.RankSet

	direct   uint64 // the results that took no switch, and so cannot be lost
	repaired ledger // who has been sent which result again, once repairs is set
	repairs  bool
	short    shortPath
}

// reset makes a reduction that is new, or released, ready for a stripe.
func (r *reduction) reset(l *layout, s *stripe) {
	r.layout, r.stripe = *l, *s
	r.entered, r.repairs, r.direct = false, false, 0
	r.short.reset()
	r.ledger.reset(s.blocks, l.ranks)
	r.sums = slices.Grow(r.sums[:0], s.blocks)[:s.blocks]
	r.results = slices.Grow(r.results[:0], s.datagrams)[:s.datagrams]
}

func (r *reduction) release() {
	for _, fragments := range [...][]*packet.Fragment{r.sums, r.results} {
		for _, f := range fragments {
			f.Release()
		}
		clear(fragments)
	}
}

// dropSum follows the result of a block.
func (r *reduction) dropSum(b wire.Block) {
	r.sums[b-r.first].Release()
	r.sums[b-r.first] = nil
}

// others counts the ranks in a block's sum, but for the leader.
func (r *reduction) others(block int) int {
	if r.ledger.has(block, r.leader) {
		return r.ledger.count(block) - 1
	}
	return r.ledger.count(block)
}

// every reports whether ok holds for every row of the ledger that a datagram depends on.
func (r *reduction) every(datagram int, ok func(block int) bool) bool {
	if !r.sig.Reduces() {
		return ok(0)
	}
	for block := min((datagram+1)*r.per, r.stripe.blocks) - 1; block >= datagram*r.per; block-- {
		if !ok(block) {
			return false
		}
	}
	return true
}

// ready reports whether a datagram has every other rank, and is the leader's to finish.
func (r *reduction) ready(datagram int) bool {
	return r.every(datagram, func(block int) bool { return r.others(block) == r.ranks-1 }) && r.short.mayFinish(datagram, r.ranks)
}

// isFirst reports whether it is its operation's stripe 0, at which unlike calls meet.
func (r *reduction) isFirst() bool { return r.indexOf(r.first, r.leader) == 0 }

// firstRepair notes that a rank is sent a result again, and reports whether that is the first time.
func (r *reduction) firstRepair(datagram int, to wire.Rank) bool {
	if !r.repairs {
		r.repairs = true
		r.repaired.reset(r.datagrams, r.ranks)
	}
	only := wire.Only(to)
	return r.repaired.admit(datagram, &only) != discard
}
