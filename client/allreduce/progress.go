package allreduce

import (
	"errors"
	"fmt"
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/rank"
	"github.com/braid-collectives/braid/internal/text/ranklist"
	"github.com/braid-collectives/braid/wire"
)

// progress says whom Join is waiting for and, if it does not know why, what the reasons may be.
func (p *process) progress() (missing []wire.Rank, words, doubt string) {
	p.loop.Do(func(now packet.Time) {
		agent := p.node.Agent()
		missing, words = p.node.Progress(now)
		doubt = agent.Doubt(now)
		table, _ := agent.Result()
		if table != nil && len(missing) > 0 {
			self, _ := table.Find(p.node.Card.Nonce)
			words = "no answer directly from " + ranklist.Format(missing) + ": " + agent.Unanswered(table.Cards, self, missing[0])
		}
	})
	return missing, words + p.meeting.plan.advice(), doubt
}

func (p *process) late(began time.Time) error {
	missing, words, doubt := p.progress()
	if doubt != "" {
		words += "; " + doubt
	}
	return &TimeoutError{Ranks: ints(missing), detail: fmt.Sprintf(
		"gave up joining job %q after %v: %s", p.Job, time.Since(began).Round(100*time.Millisecond), words)}
}

// joinError is Join's error for one of the Machine's or the meeting's. A rank that is lost this early has more
// likely never been reached than died.
func (p *process) joinError(err error) error {
	f, broken := errors.AsType[*rank.Failure](err)
	switch {
	case !broken:
		return fmt.Errorf("allreduce: cannot join job %q: %w", p.Job, err)
	case f.Cause != wire.Lost || len(f.Ranks) == 0:
		return publicError(err)
	}
	var words string
	p.loop.Do(func(packet.Time) { words = p.node.Agent().Unanswered(f.Cards, f.Origin, f.Ranks[0]) })
	return &RankLostError{Ranks: ints(f.Ranks), detail: fmt.Sprintf("cannot join job %q: lost %s: %s", p.Job, ranklist.Format(f.Ranks), words)}
}
