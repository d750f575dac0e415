package diagnosis

import (
	"fmt"

	"github.com/braid-collectives/braid/faulttol"
	"github.com/braid-collectives/braid/wire"
)

// An End is what a rank knows as its epoch ends.
type End struct {
	Cards     []wire.Card        // by rank
	Fault     *wire.Fault        // nil if the group is not broken
	Operation uint64             // that it hit, as users count
	Verdicts  []faulttol.Verdict // on a hang that came before it
	Silent    []wire.Rank        // have stopped answering, without a word of leaving or of the fault
}

// Farewell names the culprit. A launcher stops all ranks when one dies, so one that gives up while another
// is silent is not to blame.
func (e End) Farewell() *wire.Farewell {
	f := e.Fault
	if f == nil {
		return farewell(0, e.blame(e.Silent, "it went away without Close, while other ranks closed the group"))
	}
	v := e.explain()
	if len(e.Silent) > 0 && (f.Cause == wire.Left || f.Cause == wire.Aborted) {
		return farewell(wire.Lost, e.blame(e.Silent, fmt.Sprintf("it had stopped answering when %s gave up in operation %d", e.blame([]wire.Rank{f.Origin}, "").Culprit, e.Operation)))
	}
	v.Evidence = fmt.Sprintf("operation %d: %s", e.Operation, v.Evidence)
	return farewell(f.Cause, v)
}

func (e End) explain() faulttol.Verdict {
	f := e.Fault
	if hung := e.Verdicts; len(hung) > 0 && f.Cause != wire.Lost {
		return hung[0]
	}
	if explained := Explain(f, e.Cards); len(explained) > 0 {
		return explained[0]
	}
	switch f.Cause {
	case wire.Left:
		return e.blame(f.Ranks, "it closed the group without finishing this operation")
	case wire.Late: // Explain leaves only a receive from any rank
		waiter := e.blame([]wire.Rank{f.Origin}, "").Culprit
		evidence := fmt.Sprintf("no rank had answered the %v by %s when the time ran out", f.Calls[0].Signature, waiter)
		return faulttol.Verdict{Culprit: "unknown", Evidence: evidence}
	case wire.Regrouped:
		return e.blame(f.Ranks, "it called Shrink or Grow instead")
	}
	return e.blame([]wire.Rank{f.Origin}, "it aborted: "+f.Reason)
}

// blame returns an empty verdict for no ranks.
func (e End) blame(ranks []wire.Rank, evidence string) faulttol.Verdict {
	if len(ranks) == 0 {
		return faulttol.Verdict{}
	}
	return Blame(ranks, func(r wire.Rank) string { return e.Cards[r].Name }, evidence)
}

// Blame returns a verdict of no kind on some ranks, in order.
func Blame(ranks []wire.Rank, node func(wire.Rank) string, evidence string) faulttol.Verdict {
	d := NewDoctor(0, int(ranks[len(ranks)-1])+1, 0)
	parties := make([]wire.Party, len(ranks))
	for i, r := range ranks {
		parties[i].Rank, d.ranks[r].name = r, node(r)
	}
	return d.blame("", parties, "%s", evidence)
}

func farewell(cause wire.Cause, v faulttol.Verdict) *wire.Farewell {
	f := &wire.Farewell{Cause: cause, Culprit: v.Culprit, Evidence: v.Evidence, Nodes: v.Nodes}
	for _, r := range v.Ranks {
		f.Ranks = append(f.Ranks, wire.Rank(r))
	}
	return f
}
