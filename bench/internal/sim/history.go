package sim

import (
	"slices"

	"github.com/braid-collectives/braid/internal/proto/relay"
	"github.com/braid-collectives/braid/internal/proto/relay/history"
)

// checkHistory holds what a switch remembers to the faults that were injected. On a network that loses nothing,
// a job that nothing harmed has not failed, and one in which a rank crashed has lost that rank and no other.
func (r *run) checkHistory(v relay.View) {
	if len(v.Lobby.Joining()) > 0 {
		r.violate("the job is gone, and a switch still has it in Join")
	}
	calm := r.Weather.Loss+r.Weather.Corrupt == 0
	for _, e := range v.History.Entries() {
		r.net.counts["history: "+string(e.Why)]++
		announced := e.Why.Failed() && e.Why != history.Vanished && e.Why != history.NeverJoined
		switch {
		case !calm || !announced || r.ending:
		case len(r.harmed) == 0:
			r.violate("a switch remembers a failure without a cause: %+v", *e)
		case len(r.harmed) == 1 && r.harmedBy(RankCrash) && e.Why == history.RankLost && r.blamesInnocent(e):
			r.violate("a switch remembers the wrong rank as lost: %+v", *e)
		}
	}
}

func (r *run) blamesInnocent(entry *history.Entry) bool {
	for id, e := range r.epochs {
		if r.ranks[0].node != nil && r.ranks[0].node.Key.Token(id) == entry.Token {
			return slices.ContainsFunc(entry.Blame.Ranks, func(rank int) bool { return e.members[rank] != nil && !e.members[rank].guilty })
		}
	}
	return false
}
