package rank

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/braid-collectives/braid/internal/proto/member"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

const regroupStep = 25 * time.Millisecond

// regrouping is a rank's wait for the next epoch. The lowest rank that is not out proposes, once all such
// ranks are waiting too. Ranks may differ on who is out; the agreement makes that safe.
type regrouping struct {
	admit  bool
	epoch  wire.Epoch // the one that this rank would propose
	since  packet.Time
	stepAt packet.Time
	done   func(*Group, error)
}

// Regroup moves to the next epoch, with the ranks that are left and, if admit, those that wait to replace
// the others. It calls done with the new Group. Unless it fails with ErrBusy, g takes no more operations.
func (g *Group) Regroup(now packet.Time, admit bool, done func(*Group, error)) {
	switch {
	case g.status.Regrouping || g.status.Leaving:
		done(nil, ErrClosed)
	case g.busy():
		done(nil, ErrBusy)
	default:
		g.status.Regrouping = true
		g.regrouping = &regrouping{admit: admit, epoch: wire.Epoch(g.node.Random.Uint64()), since: now, stepAt: now, done: done}
		g.hurry(now)
	}
}

// Usable reports whether operations can still start.
func (g *Group) Usable() bool { return g.refusal() == nil }

// GiveUp ends a Regroup that is under way with err, and tells the others not to wait for this rank.
func (g *Group) GiveUp(now packet.Time, err error) {
	r := g.regrouping
	if r == nil {
		return
	}
	g.regrouping, g.status.Leaving = nil, true
	g.node.agent.Resign()
	g.announce(now)
	r.done(nil, err)
}

// announce tells every peer this rank's status, once.
func (g *Group) announce(now packet.Time) {
	for r := range g.others.All() {
		g.tell(r, g.newProbe(now, r))
	}
}

// Replacements is the number of processes that wait to be admitted. Only rank 0 knows of any.
func (g *Group) Replacements(now packet.Time) int { return len(g.node.agent.Replacements(now)) }

// inviters is how many of the lowest ranks look after newcomers.
const inviters = 4

// inviteNewcomers offers the table to newcomers that have not answered a probe. They count towards a
// majority from the decision on, so their coming must not hang on the one rank that admitted them.
func (g *Group) inviteNewcomers() {
	for r := len(g.Origin.Ranks) - 1; g.Rank() < inviters && r > 0 && g.Origin.Ranks[r] < 0; r-- {
		if g.peers[r].status.Entered == 0 && g.detector.Suspect(wire.Rank(r)) {
			g.node.agent.Invite(&g.table.Cards[r])
		}
	}
}

// out reports whether this rank would leave r out of the next epoch.
func (g *Group) out(now packet.Time, r wire.Rank) bool {
	s, named := g.peers[r].status, g.fault != nil && slices.Contains(g.fault.Ranks, r)
	switch {
	case r == g.self.Rank:
		return false
	case s.Leaving || g.detector.Lost(r) || named && g.fault.Cause == wire.Lost:
		return true
	}
	return !s.Regrouping && (named && g.fault.Cause == wire.Late || now-g.regrouping.since >= g.node.Timeout)
}

func (g *Group) expireRegroup(now packet.Time) {
	r := g.regrouping
	if r == nil || now < r.stepAt || g.conclude(now) {
		return
	}
	r.stepAt = now + regroupStep
	g.detector.Alarm(now)
	in := func(r wire.Rank) bool { return !g.out(now, r) }
	gone := g.ranksWhere(func(r wire.Rank) bool { return !in(r) })
	switch {
	case !member.Quorum(g.size, in):
		g.GiveUp(now, fmt.Errorf("%w: of %d, %s cannot be counted on", ErrNoMajority, g.size, wire.FormatRanks(gone)))
	case now-r.since > 2*(g.node.Timeout+g.node.DeadAfter):
		g.GiveUp(now, fmt.Errorf("%w: no majority agreed within %v", ErrNoMajority, (now-r.since).Round(time.Second)))
	case len(g.ranksWhere(func(r wire.Rank) bool { return in(r) && (r < g.self.Rank || !g.peers[r].status.Regrouping) })) == 0:
		g.propose(now, gone)
	}
}

func (g *Group) propose(now packet.Time, gone []wire.Rank) {
	d := &wire.Decision{Epoch: g.regrouping.epoch, Incomplete: g.status.Completed, Gone: gone}
	for _, r := range g.ranksWhere(func(r wire.Rank) bool { return !g.out(now, r) }) {
		d.Incomplete = min(d.Incomplete, g.peers[r].status.Completed)
	}
	if !d.Fits() {
		g.GiveUp(now, errors.New("the lost ranks are too scattered to agree on: restart the job"))
		return
	}
	if g.regrouping.admit {
		waiting := g.node.agent.Replacements(now)
		d.Newcomers = waiting[:min(len(waiting), wire.MaxRanks-g.size+len(gone))]
		for !d.Fits() {
			d.Newcomers = d.Newcomers[:len(d.Newcomers)-1]
		}
	}
	g.agreement.Propose(d)
	g.conclude(now)
}

func (g *Group) voted(now packet.Time, from wire.Rank, v *wire.Vote) error {
	if v.Decision != nil && !g.mayFollow(v.Decision) {
		return wire.ErrMalformed
	}
	g.agreement.Receive(from, v)
	g.conclude(now)
	return nil
}

// conclude acts on the decision, and reports whether there is one.
func (g *Group) conclude(now packet.Time) bool {
	d := g.agreement.Decided()
	switch {
	case d == nil:
		return false
	case slices.Contains(d.Gone, g.self.Rank):
		g.breakNow(now, g.ownFault(wire.Lost, g.self.Rank))
		g.node.agent.Resign()
		g.GiveUp(now, ErrExcluded)
	case g.regrouping != nil:
		done := g.regrouping.done
		g.regrouping = nil
		done(g.node.advance(now, d), nil)
	}
	g.checkLeft(now)
	return true
}
