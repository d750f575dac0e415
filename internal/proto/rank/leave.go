package rank

import (
	"slices"
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

const leaveTick = 50 * time.Millisecond

// leaving is the wait in Close. A rank has all its own results by then, but others may still need those
// that it led, and all should hear that it has gone rather than find it dead.
type leaving struct {
	checkAt, until packet.Time
	healthy        bool // the group was, when the wait began
	unsettled      int  // no rank below this is unsettled
	done           func(error)
}

func (g *Group) leave(now packet.Time, done func(error)) {
	g.GiveUp(now, ErrClosed)
	if g.busy() {
		g.failOperations(ErrClosed)
		g.breakNow(now, g.ownFault(wire.Left, g.self.Rank))
	}
	g.status.Leaving = true
	g.leaving = &leaving{checkAt: now, until: now + g.node.DeadAfter, healthy: !g.status.Broken, done: done}
	g.hurry(now)
}

// settled reports whether this rank may go, as far as r is concerned.
func (g *Group) settled(r wire.Rank) bool {
	s := g.peers[r].status
	switch {
	case s.Leaving || g.agreement.Decided() != nil:
		return true
	case g.status.Broken:
		return s.Broken && s.SawLeaving || g.detector.Suspect(r) || g.fault.Cause == wire.Lost && slices.Contains(g.fault.Ranks, r)
	}
	return (s.Broken || s.Completed >= g.status.Entered) && (s.SawLeaving || g.detector.Suspect(r))
}

func (g *Group) expireLeave(now packet.Time) {
	if l := g.leaving; l != nil && now >= l.checkAt {
		l.checkAt = now + leaveTick
		g.checkLeft(now)
	}
}

func (g *Group) checkLeft(now packet.Time) {
	l := g.leaving
	if l == nil {
		return
	}
	for ; l.unsettled < g.size && now < l.until; l.unsettled++ {
		if r := wire.Rank(l.unsettled); r != g.self.Rank && !g.settled(r) {
			return
		}
	}
	// A peer that is leaving too may still be waiting to hear of this rank, and cannot ask again.
	for range 2 {
		for _, r := range g.ranksWhere(func(r wire.Rank) bool { return g.peers[r].status.Leaving && !g.peers[r].status.SawLeaving }) {
			g.tell(r, g.newProbe(now, r))
		}
	}
	var err error
	if unsure := g.ranksWhere(g.mayLackResults); l.healthy && len(unsure) > 0 {
		err = &Failure{Fault: *g.ownFault(wire.Lost, unsure...), Cards: g.table.Cards}
	}
	g.leaving = nil
	g.release()
	l.done(err)
}

func (g *Group) mayLackResults(r wire.Rank) bool {
	s := g.peers[r].status
	return g.detector.Suspect(r) && !s.Leaving && !s.Broken && s.Completed < g.status.Completed
}
