package rank

import (
	"slices"

	"github.com/braid-collectives/braid/internal/proto/join"
	"github.com/braid-collectives/braid/internal/proto/member"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// Regroup moves to the next epoch, with the ranks that are left and, if admit, those that wait to replace
// the others. It calls done with the new Group. Unless it fails with ErrBusy, g takes no more operations.
func (g *Group) Regroup(now packet.Time, admit bool, done func(*Group, error)) {
	n := g.node
	switch {
	case g.view.Stopped():
		done(nil, ErrClosed)
	case g.busy():
		done(nil, ErrBusy)
	default:
		cfg := member.RegroupConfig{Epoch: wire.Epoch(n.Random.Uint64()), Timeout: n.Timeout, DeadAfter: n.DeadAfter}
		if admit {
			cfg.Newcomers = n.agent.Replacements
		}
		g.regroup, g.regrouped = member.NewRegroup(now, g.view, cfg), done
		g.sweep.Hurry(now)
	}
}

// GiveUp ends a Regroup that is under way with err, and tells the others not to wait for this rank.
func (g *Group) GiveUp(now packet.Time, err error) {
	if g.regroup == nil {
		return
	}
	g.regroup.Cancel()
	g.regroup = nil
	g.node.agent.Resign()
	for r := range g.view.Others.All() {
		g.peers.At(r).Announce(now)
	}
	g.regrouped(nil, err)
}

func (g *Group) stepRegroup(now packet.Time) {
	if g.followDecision(now) {
		return
	}
	switch proposal, err := g.regroup.Step(now); {
	case err != nil:
		g.GiveUp(now, err)
	case proposal != nil:
		g.agreement.Propose(proposal)
		g.followDecision(now)
	}
}

func (g *Group) receiveVote(now packet.Time, from wire.Rank, v *wire.Vote) error {
	if d := v.Decision; d != nil && (g.node.remembers(d.Epoch) || !mayFollow(g.table, d)) {
		return wire.ErrMalformed
	}
	g.agreement.Distance = g.peers.Distance()
	g.agreement.Receive(from, v)
	g.followDecision(now)
	return nil
}

// mayFollow reports whether a decision makes a valid table of the given one: not too long, and with no process twice.
func mayFollow(table *join.Table, d *wire.Decision) bool {
	size := len(table.Cards)
	if len(d.Gone) > 0 && int(d.Gone[len(d.Gone)-1]) >= size || size-len(d.Gone)+len(d.Newcomers) > wire.MaxRanks {
		return false
	}
	for i, card := range d.Newcomers {
		_, isMember := table.Find(card.Nonce)
		if isMember || slices.ContainsFunc(d.Newcomers[:i], func(c wire.Card) bool { return c.Nonce == card.Nonce }) {
			return false
		}
	}
	return true
}

// followDecision acts on the decision, and reports whether there is one.
func (g *Group) followDecision(now packet.Time) bool {
	d := g.agreement.Decided()
	switch {
	case d == nil:
		return false
	case slices.Contains(d.Gone, g.self.Rank):
		g.breakFor(now, g.view.NewFault(wire.Lost, g.self.Rank))
		g.node.agent.Resign()
		g.GiveUp(now, ErrExcluded)
	case g.regroup != nil:
		g.regroup = nil
		g.regrouped(g.node.advance(now, d), nil)
	}
	g.checkLeft(now)
	return true
}

func (g *Group) startLeaving(now packet.Time, done func(error)) {
	g.GiveUp(now, ErrClosed)
	if g.busy() {
		g.engine.Fail(ErrClosed)
		g.breakFor(now, g.view.NewFault(wire.Left, g.self.Rank))
	}
	g.leave, g.left = member.NewLeave(now, g.view, g.agreement, g.node.DeadAfter), done
	g.sweep.Hurry(now)
}

func (g *Group) checkLeft(now packet.Time) {
	if g.leave == nil || !g.leave.Over(now) {
		return
	}
	for range 2 { // in case one is lost, since those peers cannot ask again
		for _, r := range g.leave.Unaware() {
			g.peers.At(r).Announce(now)
		}
	}
	var failure *Failure
	var err error
	if fault := g.leave.Fault(); fault != nil {
		failure = &Failure{Fault: *fault, Cards: g.table.Cards}
		err = failure
	}
	g.Monitor.farewell(now, failure, false)
	g.leave = nil
	g.release()
	g.left(err)
}
