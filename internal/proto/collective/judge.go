package collective

import (
	"cmp"
	"slices"
	"time"

	"github.com/braid-collectives/braid/internal/proto/maxlen"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// JudgeWait is how long a rank that has seen unlike calls waits for the rest, to tell who called what.
const JudgeWait = time.Second

// Judge groups the ranks of a job by their calls, the rarest first, since those are the likely mistake. It also says
// whether all have called. Shared memory and packets both come here to say that calls are unlike.
func Judge(ranks int, callOf func(wire.Rank) (wire.Signature, bool)) (calls []wire.Call, all bool) {
	all = true
	for i := range ranks {
		sig, called := callOf(wire.Rank(i))
		if !called {
			all = false
			continue
		}
		j := slices.IndexFunc(calls, func(c wire.Call) bool { return c.Signature == sig })
		if j < 0 {
			j, calls = len(calls), append(calls, wire.Call{Signature: sig})
		}
		calls[j].Ranks = append(calls[j].Ranks, wire.Rank(i))
	}
	slices.SortStableFunc(calls, func(a, b wire.Call) int { return cmp.Compare(len(a.Ranks), len(b.Ranks)) })
	return calls[:min(len(calls), maxlen.Calls)], all
}

// The judge finds calls that do not match. They meet at the leader of an operation's first stripe, where each signature
// has a reduction of its own. No rank succeeds without that stripe's result, so nothing is said of calls that match.
type judge struct {
	*Config
	leader   *leader
	deadline packet.Time // when a mismatch is reported, even though some ranks have yet to call
}

// compare reports whether the calls that have met at a reduction are unlike. Once all have called it tells Mismatched.
func (j *judge) compare(now packet.Time, r *reduction) bool {
	if !r.isFirst() || !j.unlike(r.number) {
		return false
	}
	if fault, all := j.fault(r.number); all {
		j.Mismatched(now, fault)
	} else {
		j.deadline = min(j.deadline, now+JudgeWait)
	}
	return true
}

func (j *judge) expire(now packet.Time) {
	if now < j.deadline {
		return
	}
	j.deadline = packet.Never
	for _, r := range j.leader.open {
		if j.unlike(r.number) {
			fault, _ := j.fault(r.number)
			j.Mismatched(now, fault)
			return
		}
	}
}

// unlike reports whether an operation, whose first stripe this rank leads, has been called with several signatures.
func (j *judge) unlike(number wire.Operation) bool {
	signatures := 0
	for _, r := range j.leader.open {
		if r.number == number && r.isFirst() {
			signatures++
		}
	}
	return signatures > 1
}

// fault returns that of such an operation, and whether every rank has called.
func (j *judge) fault(number wire.Operation) (fault *wire.Fault, all bool) {
	fault = &wire.Fault{Cause: wire.Mismatched, Origin: j.Self.Rank, Operation: number}
	fault.Calls, all = Judge(j.Size, func(rank wire.Rank) (wire.Signature, bool) {
		for _, r := range j.leader.open {
			if r.number == number && r.isFirst() && (r.ledger.has(0, rank) || r.entered && rank == r.leader) {
				return r.sig, true
			}
		}
		return wire.Signature{}, false
	})
	return fault, all
}
