package rank

import (
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

const (
	// stripesPerTurn bounds the work of one Transmit, so that a large operation cannot keep probes unanswered.
	stripesPerTurn = 32
	// inviters is how many of the lowest ranks look after newcomers.
	inviters = 4
)

func (g *Group) transmit(now packet.Time) (more bool) {
	if g.sweep.Transmit(now) {
		return true
	}
	port := g.node.port
	for budget := stripesPerTurn; budget > 0; {
		queued, sent := g.engine.Transmit(now, budget), port.Sent
		if port.Transmit(now) {
			return true
		}
		if queued == 0 && sent == port.Sent {
			return false
		}
		budget -= queued
	}
	return true
}

// wantsProbe reports whether something is needed of a peer soon.
func (g *Group) wantsProbe(r wire.Rank) bool {
	p := g.peers.At(r)
	switch {
	case g.leave != nil && g.leave.Awaits(r):
		return true
	case g.view.Of(r).Leaving && p.Sized(), g.view.Detector.Suspect(r):
		return false
	}
	return g.view.Uninformed(r) || !g.view.Broken() && (p.WantsProbe() || g.setup.ranging() && !p.Ranged() || g.timeout.Awaits(r))
}

func (g *Group) deadline() packet.Time {
	deadline := min(g.setup.deadline(), g.engine.Deadline(), g.watch.Deadline(), g.view.Detector.Deadline(),
		g.timeout.Deadline(), g.sweep.Deadline(), g.Monitor.reportAt)
	waitingSince := g.engine.WaitingSince()
	for u := range g.uplinks.All() {
		deadline = min(deadline, u.Deadline(waitingSince))
	}
	if g.leave != nil {
		deadline = min(deadline, g.leave.Deadline())
	}
	if g.regroup != nil {
		deadline = min(deadline, g.regroup.Deadline())
	}
	return deadline
}

func (g *Group) expire(now packet.Time) {
	for u := range g.uplinks.All() {
		g.followSwitch(now, u, u.Expire(now, g.engine.WaitingSince()))
	}
	g.setup.advance(now)
	g.engine.Expire(now)
	g.breakFor(now, g.watch.Check(now))
	if now >= g.view.Detector.Deadline() {
		g.tick(now)
	}
	asking, fault := g.timeout.Expire(now)
	if asking {
		g.sweep.Hurry(now)
	}
	g.breakFor(now, fault)
	g.sweep.Expire(now)
	g.Monitor.expire(now)
	if g.leave != nil && now >= g.leave.Deadline() {
		g.checkLeft(now)
	}
	if g.regroup != nil && now >= g.regroup.Deadline() {
		g.stepRegroup(now) // last, because it may end the epoch
	}
}

// tick does all that goes at the failure detector's pace.
func (g *Group) tick(now packet.Time) {
	n := g.node
	g.watch.Focus(now, func(r wire.Rank) bool { return g.peers.At(r).Hop.Stalled() })
	if n.Crawls != nil {
		for _, addr := range g.peers.Crawling(now) {
			n.Crawls(now, addr)
		}
		for _, u := range g.uplinks.Firsts() {
			g.followSwitch(now, u, u.WatchCrawl(now, g.peers.Lag()))
		}
	}
	frozen := g.watch.Frozen(now)
	g.calls.Excuse(now, frozen)
	g.breakFor(now, g.engine.Messages.Expire(now, frozen, n.Timeout, g.view.Detector.Suspect))
	g.breakFor(now, g.watch.Tick(now, func(r wire.Rank) { g.peers.At(r).Probe(now) }))
	g.peers.CheckDistance(now)
	g.inviteNewcomers()
	n.buffers.trimIfIdle(now, g.busy(), g.calls.ProgressAt())
}

// inviteNewcomers offers the table to newcomers that have not answered a probe. They count towards a
// majority from the decision on, so their coming must not hang on the one rank that admitted them.
func (g *Group) inviteNewcomers() {
	for r := len(g.Origin.Ranks) - 1; g.Rank() < inviters && r > 0 && g.Origin.Ranks[r] < 0; r-- {
		if g.view.Of(wire.Rank(r)).Entered == 0 && g.view.Detector.Suspect(wire.Rank(r)) {
			g.node.agent.Invite(&g.table.Cards[r])
		}
	}
}
