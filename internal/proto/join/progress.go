package join

import (
	"fmt"
	"strings"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/text/ranklist"
	"github.com/braid-collectives/braid/wire"
)

// Progress says whom the Agent is waiting for, as ranks and in words.
func (a *Agent) Progress(now packet.Time) (missing []wire.Rank, words string) {
	missing, words = a.awaiting(now)
	if words == "" {
		words = "still waiting for " + ranklist.Format(missing)
	}
	var silent []string
	for _, s := range a.sources {
		if s.directory.IsValid() && !s.answered && s.refusal == "" {
			silent = append(silent, s.directory.String())
		}
	}
	if len(silent) > 0 {
		words += "; no answer from " + strings.Join(silent, ", ")
	}
	return missing, strings.Join(append([]string{words}, refusals(a.sources)...), "; ")
}

// awaiting returns no words if it knows only who is missing.
func (a *Agent) awaiting(now packet.Time) (missing []wire.Rank, words string) {
	var owner *wire.Card
	for _, s := range a.sources {
		if s.owner != nil && s.owner.Nonce != a.Card.Nonce {
			owner = s.owner
		}
	}
	self, zero := end{a.Rank, &a.Card}, []wire.Rank{0}
	switch {
	case a.waiting != nil && a.waiting.Running && a.Replacement:
		return nil, "the job has not called Grow"
	case a.waiting != nil && a.waiting.Running:
		return nil, "a job of this name is still running (to replace a lost rank, set BRAID_REPLACEMENT=1)"
	case a.gathering != nil:
		missing = a.gathering.absent(now)
		return missing, a.notReachedBy(missing)
	case a.waiting != nil:
		return a.waiting.Missing, ""
	case owner != nil:
		return zero, a.unanswered(self, end{0, owner}, "does not answer")
	case len(a.awaited) > 0:
		return a.awaited, "rank 0 has gone, and was waiting for " + ranklist.Format(a.awaited)
	case a.clues.unreached != nil:
		return zero, a.unanswered(self, end{0, a.clues.unreached}, "has gone, and did not answer")
	}
	return zero, ""
}

func (a *Agent) notReachedBy(missing []wire.Rank) string {
	stuck := a.clues.stuckAmong(missing)
	if len(stuck) == 0 {
		return ""
	}
	return fmt.Sprintf("still waiting for %s; %s started, and cannot reach this process at %v; %s",
		ranklist.Format(missing), ranklist.Format(stuck), remote(a.Card.Rails), a.clues.obstacle(end{0, &a.Card}))
}

// unanswered describes the silence of a rank towards a process.
func (a *Agent) unanswered(from, to end, verb string) string {
	rails := Rails(from.card, to.card)
	switch {
	case len(rails) == 0:
		return NoRail(from.card, to.card, to.rank)
	case len(remote(rails)) == 0:
		return fmt.Sprintf("rank %d (%s) %s at %v", to.rank, to.card.Name, verb, rails[0].Addr)
	}
	return fmt.Sprintf("rank %d (%s) %s at %v; %s", to.rank, to.card.Name, verb, remote(rails), a.clues.obstacle(to, from))
}

// Unanswered says where one member of a table has tried another in vain, and what may be in the way.
func (a *Agent) Unanswered(cards []wire.Card, asker, silent wire.Rank) string {
	verb := fmt.Sprintf("has just died, or does not answer rank %d (%s)", asker, cards[asker].Name)
	return a.unanswered(end{asker, &cards[asker]}, end{silent, &cards[silent]}, verb)
}

// Doubt is for a process that gives up on ranks of which it has heard nothing, and that may be on other machines.
// It says what else could explain that, and is empty for any other process.
func (a *Agent) Doubt(now packet.Time) string {
	_, evidence := a.awaiting(now)
	if evidence != "" || !a.seeking() || len(remote(a.Card.Rails)) == 0 {
		return ""
	}
	return "a missing rank has not started, or a firewall or NAT keeps it from rank 0 or from where they meet: " + openPorts
}
