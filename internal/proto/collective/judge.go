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

// unlike reports whether an operation, whose first stripe this rank leads, has been called in several ways. If it has
// not there is nothing to say: nobody succeeds without that stripe's result.
func (l *leader) unlike(number wire.Operation) bool {
	ways := 0
	for _, r := range l.open {
		if r.number == number && r.isFirst() {
			ways++
		}
	}
	return ways > 1
}

// judge returns the fault of such an operation, and whether every rank has called.
func (l *leader) judge(number wire.Operation) (fault *wire.Fault, all bool) {
	fault = &wire.Fault{Cause: wire.Mismatched, Origin: l.Self.Rank, Operation: number}
	fault.Calls, all = Judge(l.Size, func(rank wire.Rank) (wire.Signature, bool) {
		for _, r := range l.open {
			if r.number == number && r.isFirst() && (r.ledger.has(0, rank) || r.entered && rank == r.leader) {
				return r.sig, true
			}
		}
		return wire.Signature{}, false
	})
	return fault, all
}

// judgeCalls compares the calls that have met at a reduction, and reports whether they are unlike.
func (e *Engine) judgeCalls(now packet.Time, r *reduction) bool {
	if !r.isFirst() || !e.leader.unlike(r.number) {
		return false
	}
	if fault, all := e.leader.judge(r.number); all {
		e.Mismatched(now, fault)
	} else {
		e.judgeAt = min(e.judgeAt, now+JudgeWait)
	}
	return true
}

// judgeLate reports unlike calls, even though some ranks have yet to call.
func (e *Engine) judgeLate(now packet.Time) {
	e.judgeAt = packet.Never
	if i := slices.IndexFunc(e.leader.open, func(r *reduction) bool { return e.leader.unlike(r.number) }); i >= 0 {
		fault, _ := e.leader.judge(e.leader.open[i].number)
		e.Mismatched(now, fault)
	}
}
