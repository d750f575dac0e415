package rank

import (
	"time"

	"github.com/braid-collectives/braid/internal/proto/collective"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

const (
	// repairAfter is well past a switch's own timer, so that a late rank causes questions and no resends.
	repairAfter    = 300 * time.Millisecond
	maxRepairPause = time.Second
	// For hasteFor after a switch has changed, packets are likely to be missing, and are asked for sooner.
	hastyRepair = 20 * time.Millisecond
	hasteFor    = time.Second
	// rerouteTime lets both ends of a lost link send round it. Repairs would only spoil their sums, and
	// must cross the same broken network.
	rerouteTime = 60 * time.Millisecond
)

// repairer recovers what hops cannot: whatever a switch took in and never passed on.
//
// A rank that gets no results asks each leader for those it lacks. The leader sends the ones that it has,
// and asks back for the partials that it lacks of that rank. Every rank that a leader lacks is itself
// waiting, so leaders need no timer, except on the short path. Answers go directly, where they cannot be lost, and so at most once.
type repairer struct {
	askedAt    packet.Time
	pause      time.Duration // after askedAt; it doubles while nothing comes
	hasteUntil packet.Time
	notBefore  packet.Time
	// Haste is only for flights that the change can have touched. For the others, a rank that is a little
	// late would set off a window of repairs, which go directly and so may meet the same broken link.
	exposed     uint64      // the flights before this one were open when a link was lost
	changeUntil packet.Time // until then all are exposed, since others still follow an older roster
}

// linkLost asks soon for all that is still missing, since a switch may have gone with the link.
func (g *Group) linkLost(now packet.Time) {
	if now >= g.hasteUntil {
		g.notBefore = now + rerouteTime
	}
	g.hasteUntil, g.pause = now+hasteFor, hastyRepair
	g.exposed = g.landed + uint64(g.flights.Len())
}

// pathChanged asks at once for all that is missing.
func (g *Group) pathChanged(now packet.Time) {
	g.hasteUntil, g.pause, g.notBefore = now+hasteFor, hastyRepair/2, 0
	g.changeUntil = g.hasteUntil
	g.askForResults(now)
}

func (g *Group) firstPause() time.Duration {
	if g.progressAt < g.hasteUntil {
		return hastyRepair
	}
	return repairAfter
}

func (g *Group) repairDeadline() packet.Time {
	switch {
	case g.flights.Len() == 0:
		return packet.Never
	case g.progressAt >= g.askedAt:
		return max(g.notBefore, g.progressAt+g.firstPause())
	}
	return max(g.notBefore, g.askedAt+g.pause)
}

func (g *Group) expireRepair(now packet.Time) {
	if now < g.repairDeadline() {
		return
	}
	if g.progressAt >= g.askedAt {
		g.pause = g.firstPause()
	}
	g.askForResults(now)
}

func (g *Group) askForResults(now packet.Time) {
	g.askedAt, g.pause = now, min(2*g.pause, maxRepairPause)
	if now < g.hasteUntil { // each round may only find the next dead flow
		g.pause = min(g.pause, 2*hastyRepair)
	}
	all := now < g.changeUntil || now >= g.progressAt+repairAfter
	for i := 0; i < g.flights.Len() && (all || g.landed+uint64(i) < g.exposed); i++ {
		if f := g.flights.At(i); f.missing != 0 && f.led == nil {
			g.request(now, f.leader, &wire.Repair{Operation: f.op.number, Block: f.first, Datagrams: f.missing})
		} else if f.missing != 0 && f.led.out != 0 {
			g.askForPromises(now, f)
		}
	}
}

// request sends a Repair, and now and then a probe with it, which finds another way if this one is dead.
func (g *Group) request(now packet.Time, to wire.Rank, m *wire.Repair) {
	g.tell(to, m)
	if p := &g.peers[to]; now >= p.checkAt {
		p.checkAt = now + hastyRepair
		g.detector.Asked(now, to)
		g.probe(now, to)
	}
}

func (g *Group) repair(now packet.Time, from wire.Rank, m *wire.Repair) {
	if !m.Partials {
		g.serveResults(now, from, m)
		return
	}
	f := g.flightOf(m.Operation, m.Block, from)
	if g.serveCopies(from, m, f); f == nil || f.first != m.Block {
		return
	}
	if wanted := m.Datagrams & f.missing &^ f.direct; wanted != 0 {
		g.node.stats.Repaired += g.sendDirect(f, wanted)
	}
}

func (g *Group) serveResults(now packet.Time, to wire.Rank, m *wire.Repair) {
	lacking := m.Datagrams
	serve := func(l *led) {
		if l.number != m.Operation || l.first != m.Block || l.leader != g.self.Rank {
			return
		}
		for asked := m.Datagrams & l.all(); asked != 0; {
			i := pop(&asked)
			if l.results[i] != nil || l.has(i, func(block int) bool { return l.ledger.Has(block, to) }) && !l.awaits(i, to) {
				lacking &^= 1 << i
			}
			if l.results[i] != nil && l.direct&(1<<i) == 0 {
				g.resendResult(l, i, to)
			}
		}
	}
	for _, l := range g.open {
		serve(l)
	}
	for i := range g.kept.Len() {
		serve(*g.kept.At(i))
	}
	if lacking != 0 && !g.status.Broken {
		g.request(now, to, &wire.Repair{Partials: true, Operation: m.Operation, Block: m.Block, Datagrams: lacking})
	}
}

func (g *Group) resendResult(l *led, datagram int, to wire.Rank) {
	if !l.repairs {
		l.repairs = true
		l.repaired.Reset(l.datagrams, g.size)
	}
	if only := wire.Only(to); l.repaired.Admit(datagram, &only) != collective.Discard {
		g.node.stats.Repaired++
		g.peers[to].hop.Send(l.results[datagram])
	}
}
