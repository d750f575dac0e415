package relay

import (
	"github.com/braid-collectives/braid/faulttol"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/relay/history"
	"github.com/braid-collectives/braid/internal/proto/relay/job"
	"github.com/braid-collectives/braid/internal/proto/relay/link"
	"github.com/braid-collectives/braid/internal/proto/relay/report"
	"github.com/braid-collectives/braid/internal/proto/relay/shard"
	"github.com/braid-collectives/braid/wire"
)

// A chronicle carries the ends of jobs to the history, to the log and through the fabric.
type chronicle struct {
	self     *shard.Self
	links    *link.Set
	reporter *report.Reporter
	history  *history.History
}

func (c *chronicle) farewell(now packet.Time, j *job.Job, from wire.Sender, m *wire.Farewell) error {
	if len(m.Ranks) > 0 && int(m.Ranks[len(m.Ranks)-1]) >= j.Size || from.Switch && m.Cause == 0 {
		return wire.ErrMalformed
	}
	if !from.Switch {
		j.Member(from.Rank).Appraise(m.Worth)
		m.Name, m.Tenant = j.Name, j.Credential.Tenant
	}
	if c.history.Heard(now, j, m) {
		for _, l := range c.links.All() {
			c.self.Tell(l.Hop, m)
		}
	}
	return nil
}

// gone is for a job that is about to be forgotten. Ranks say farewell only to a switch's first shard.
func (c *chronicle) gone(now packet.Time, j *job.Job) {
	if c.self.Index > 0 {
		return
	}
	switch e := c.history.Gone(now, j, func(at packet.Time) []faulttol.Verdict { return c.reporter.Verdicts(at, j) }); {
	case !j.Local():
	case e.Why.Failed():
		c.self.Log.Info("job gone", "job", j.Name, "why", e.Why, "culprit", e.Blame.Culprit, "evidence", e.Blame.Evidence)
	default:
		c.self.Log.Info("job gone", "job", j.Name, "why", e.Why)
	}
}
