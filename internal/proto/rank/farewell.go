package rank

import (
	"github.com/braid-collectives/braid/internal/proto/collective"
	"github.com/braid-collectives/braid/internal/proto/diagnosis"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// bidFarewell tells the switches how the epoch has ended: as it breaks, and again as this rank leaves it.
// The failure is nil if there was none.
func (g *Group) bidFarewell(now packet.Time, failure *Failure, resumed bool) {
	end := diagnosis.End{Cards: g.table.Cards}
	if failure != nil {
		end.Fault, end.Verdicts = &failure.Fault, failure.Verdicts
		end.Operation = collective.UserNumber(failure.Operation)
	}
	end.Silent = g.view.Where(func(r wire.Rank) bool {
		s := g.view.Of(r)
		return g.view.Detector.Suspect(r) && !s.Broken && !s.Leaving
	})
	f := end.Farewell()
	f.Job, f.Resumed = g.self.Token, resumed
	if g.setup.step == setUp {
		f.Worth = g.epochWorth(now)
		f.Worth.Rate = 0
	}
	g.uplinks.Tell(f)
}

// lastFailure is the group's, or else the one that Close has found; or nil.
func (g *Group) lastFailure(atClose *wire.Fault) *Failure {
	if g.view.Broken() {
		return g.Monitor.failure
	}
	if atClose != nil {
		return &Failure{Fault: *atClose, Cards: g.table.Cards}
	}
	return nil
}
