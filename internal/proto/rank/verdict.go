package rank

import (
	"cmp"
	"slices"
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// verdictWait is how long a leader that has seen unlike calls waits for the rest, to tell who called what.
const verdictWait = time.Second

// judges reports whether l is its operation's stripe 0.
func (l *led) judges() bool { return l.indexOf(l.first, l.leader) == 0 }

// firstStripes counts the ways in which an operation has been called, and the ranks that have called it.
func (g *Group) firstStripes(number wire.Operation) (ways, ranks int) {
	for _, l := range g.open {
		if l.number == number && l.judges() {
			ways, ranks = ways+1, ranks+g.othersIn(l, 0)
			if l.entered {
				ranks++
			}
		}
	}
	return ways, ranks
}

// judge compares the calls of an operation whose first stripe this rank leads, and reports whether they differ.
// If they are alike there is nothing to do: that stripe's result is the verdict, and nobody succeeds without it.
func (g *Group) judge(now packet.Time, number wire.Operation) bool {
	ways, ranks := g.firstStripes(number)
	switch {
	case ways < 2:
		return false
	case ranks >= g.size:
		g.reportMismatch(now, number)
	default:
		g.judgeAt = min(g.judgeAt, now+verdictWait)
	}
	return true
}

func (g *Group) expireVerdict(now packet.Time) {
	if now < g.judgeAt {
		return
	}
	g.judgeAt = packet.Never
	for _, l := range g.open {
		if ways, _ := g.firstStripes(l.number); ways > 1 {
			g.reportMismatch(now, l.number)
			return
		}
	}
}

func (g *Group) reportMismatch(now packet.Time, number wire.Operation) {
	fault := &wire.Fault{Cause: wire.Mismatched, Origin: g.self.Rank, Operation: number}
	for _, l := range g.open {
		if l.number != number || !l.judges() {
			continue
		}
		call := wire.Call{Signature: l.sig}
		for r := range g.size {
			if r := wire.Rank(r); l.ledger.Has(0, r) || l.entered && r == g.self.Rank {
				call.Ranks = append(call.Ranks, r)
			}
		}
		if len(call.Ranks) > 0 {
			fault.Calls = append(fault.Calls, call)
		}
	}
	// The odd ones out come first: they are the likely mistake.
	slices.SortFunc(fault.Calls, func(a, b wire.Call) int {
		return cmp.Or(len(a.Ranks)-len(b.Ranks), int(a.Ranks[0])-int(b.Ranks[0]))
	})
	g.suffer(now, fault)
}
