package wire

import (
	"github.com/braid-collectives/braid/internal/proto/maxlen"
	"github.com/braid-collectives/braid/internal/text/ranklist"
)

// Phase is a step of the agreement on the next epoch, which is single-decree Paxos.
type Phase uint8

// The phases.
const (
	Prepare Phase = iota + 1
	Promise
	Accept
	Accepted
	Outbid // Ballot is one that the sender has promised, above the one that it was offered
	Decided
)

// Ballot orders proposals: a round, times MaxRanks, plus the proposer's rank.
type Ballot uint64

// Vote is a message of the agreement.
type Vote struct {
	Phase    Phase
	Ballot   Ballot
	Prior    Ballot    // in a Promise, the ballot under which the sender accepted Decision
	Decision *Decision // always in Accept and Decided
}

// Decision describes the epoch after this one. Its members are the old ones that are not gone, in their
// order, and then the newcomers.
type Decision struct {
	Epoch      Epoch
	Incomplete Operation // the first that some survivor has not completed
	Gone       []Rank    // ascending
	Newcomers  []Card
}

// Fits reports whether a Vote can carry d whole.
func (d *Decision) Fits() bool {
	return len(ranklist.Ranges(d.Gone)) <= maxlen.Ranges && len(d.Newcomers) <= maxCards &&
		len(AppendControl(nil, Sender{}, &Vote{Decision: d})) <= maxControl
}

func (*Vote) kind() Kind { return kindVote }

func (v *Vote) code(c *coder) {
	number(c, &v.Phase)
	number(c, &v.Ballot)
	number(c, &v.Prior)
	optional(c, &v.Decision, (*Decision).code)
	c.require(v.Phase >= Prepare && v.Phase <= Decided && (v.Decision != nil || v.Phase != Accept && v.Phase != Decided))
}

func (d *Decision) code(c *coder) {
	number(c, &d.Epoch)
	number(c, &d.Incomplete)
	c.ranks(&d.Gone, maxlen.Ranges)
	list(c, &d.Newcomers, maxCards, (*Card).code)
}
