package member

import (
	"slices"
	"time"

	"github.com/braid-collectives/braid/wire"
)

// quorum reports whether the ranks for which in is true may go on without the rest: more than half of the
// job, or exactly half with rank 0. Any two quorums share a rank.
func quorum(size int, in func(wire.Rank) bool) bool {
	n := 0
	for r := range size {
		if in(wire.Rank(r)) {
			n++
		}
	}
	return 2*n > size || 2*n == size && in(0)
}

// Agreement is one rank's part in choosing the single successor of an epoch, by Paxos. Every rank accepts;
// any may propose. It needs no stable storage, because a restarted process never enters a live epoch.
type Agreement struct {
	// Distance is the round trip to the farthest rank. A rival is left that much longer to finish.
	Distance time.Duration

	self wire.Rank
	size int
	send func(to wire.Rank, v *wire.Vote)

	promised, acceptedIn wire.Ballot
	accepted, decided    *wire.Decision

	ballot  wire.Ballot // ours; 0 while we have none
	highest wire.Ballot // of all that we know of
	phase   wire.Phase  // Prepare or Accept
	votes   []bool
	want    *wire.Decision
	prior   wire.Ballot // of value, while preparing
	value   *wire.Decision
	pause   int // calls of Propose to sit out, after being outbid
}

// NewAgreement returns the part of one rank in a job of the given size. It sends through send, which may lose,
// repeat and reorder votes, but must not call back.
func NewAgreement(self wire.Rank, size int, send func(to wire.Rank, v *wire.Vote)) *Agreement {
	return &Agreement{self: self, size: size, send: send}
}

// Decided returns the decision, or nil while this rank does not know it.
func (a *Agreement) Decided() *wire.Decision { return a.decided }

// Propose tries to have want decided, whose survivors must be a quorum. It is called again and again, with
// the caller's latest wish, until there is a decision; that may be another rank's.
func (a *Agreement) Propose(want *wire.Decision) {
	if a.pause > 0 || a.decided != nil {
		a.pause--
		return
	}
	a.want = want
	if a.ballot == 0 {
		a.ballot = (a.highest/wire.MaxRanks+1)*wire.MaxRanks + wire.Ballot(a.self)
		a.prior, a.value = 0, nil
		a.begin(wire.Prepare)
		return
	}
	a.canvass()
	a.tally()
}

func (a *Agreement) begin(phase wire.Phase) {
	a.phase, a.votes = phase, make([]bool, a.size)
	a.canvass()
}

// canvass asks all who have not voted, and this rank last, since its vote may end the phase.
func (a *Agreement) canvass() {
	v := &wire.Vote{Phase: a.phase, Ballot: a.ballot}
	if a.phase == wire.Accept {
		v.Decision = a.value
	}
	for r, voted := range a.votes {
		if !voted && wire.Rank(r) != a.self {
			a.send(wire.Rank(r), v)
		}
	}
	a.Receive(a.self, v)
}

func (a *Agreement) answer(to wire.Rank, v *wire.Vote) {
	if to == a.self {
		a.Receive(to, v)
	} else {
		a.send(to, v)
	}
}

// Receive handles a vote.
func (a *Agreement) Receive(from wire.Rank, v *wire.Vote) {
	if a.decided != nil {
		if v.Phase == wire.Prepare || v.Phase == wire.Accept { // its sender has missed the decision
			a.answer(from, &wire.Vote{Phase: wire.Decided, Decision: a.decided})
		}
		return
	}
	a.highest = max(a.highest, v.Ballot)
	switch v.Phase {
	case wire.Prepare, wire.Accept:
		a.answer(from, a.vote(v))
	case wire.Promise, wire.Accepted:
		if a.ballot == 0 || v.Ballot != a.ballot || v.Phase != a.phase+1 {
			return
		}
		if v.Decision != nil && v.Prior > a.prior {
			a.prior, a.value = v.Prior, v.Decision
		}
		a.votes[from] = true
		a.tally()
	case wire.Outbid:
		if a.ballot != 0 && v.Ballot > a.ballot {
			trips := 2 + 2*min(int(a.self), 8) // rivals wait unequally long, so one gets through
			a.ballot, a.pause = 0, trips*int(1+a.Distance/regroupStep)
		}
	case wire.Decided:
		a.decided = v.Decision
	}
}

func (a *Agreement) vote(v *wire.Vote) *wire.Vote {
	if v.Ballot < a.promised {
		return &wire.Vote{Phase: wire.Outbid, Ballot: a.promised}
	}
	a.promised = v.Ballot
	if v.Phase == wire.Prepare {
		return &wire.Vote{Phase: wire.Promise, Ballot: v.Ballot, Prior: a.acceptedIn, Decision: a.accepted}
	}
	a.acceptedIn, a.accepted = v.Ballot, v.Decision
	return &wire.Vote{Phase: wire.Accepted, Ballot: v.Ballot}
}

func (a *Agreement) tally() {
	if a.ballot == 0 || a.decided != nil || !quorum(a.size, func(r wire.Rank) bool { return a.votes[r] }) {
		return
	}
	if a.phase == wire.Accept {
		a.decided = a.value
		for r := range a.size {
			if wire.Rank(r) != a.self {
				a.send(wire.Rank(r), &wire.Vote{Phase: wire.Decided, Decision: a.decided})
			}
		}
		return
	}
	if a.value == nil {
		// A quorum would be safe. Waiting for every survivor keeps out one that has just died.
		for r, voted := range a.votes {
			if _, gone := slices.BinarySearch(a.want.Gone, wire.Rank(r)); !voted && !gone {
				return
			}
		}
		a.value = a.want
	}
	a.begin(wire.Accept)
}
