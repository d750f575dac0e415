package rank

import (
	"time"

	"github.com/braid-collectives/braid/internal/proto/hop"
	"github.com/braid-collectives/braid/internal/proto/join"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

const (
	firstSweep = 10 * time.Millisecond // the pause between sweeps doubles from here
	lastSweep  = 200 * time.Millisecond
	// bestRailRounds go to a peer's first rail alone, so that it wins if it works.
	bestRailRounds = 3
	// Probes of size are full datagrams, from every rank to every other. All at once, they would overflow uplinks.
	sizingBurst = 16
	sizingPause = time.Millisecond
)

// A peer is another rank.
type peer struct {
	hop                  *hop.Hop // its Path is the first rail that answered
	rails                []wire.Rail
	rounds               int // of probes before one did
	sizer                sizer
	status               wire.Status // the furthest that it has reported
	polled               bool        // it has answered since the survey began
	probedAt, answeredAt packet.Time
	answerTook           time.Duration // of the latest reply
	silence              join.Silence
	crawl                crawl
	ways
}

// prober sweeps over the peers from whom something is needed soon. The failure detector sends the same
// probes at its own, slower pace.
type prober struct {
	sweepAt    packet.Time
	sweepPause time.Duration
	resumeAt   packet.Time   // of a sweep that has paused; otherwise 0
	unswept    int           // peers left in this sweep
	burst      int           // peers that it has sized since it began or paused
	sized      int           // peers whose path is measured
	lag        time.Duration // how long answers have lately taken
}

func (p *prober) probeDeadline() packet.Time {
	if p.resumeAt > 0 {
		return p.resumeAt
	}
	return p.sweepAt
}

// hurry starts sweeping, from the shortest pause.
func (g *Group) hurry(now packet.Time) {
	g.unswept, g.sweepAt, g.sweepPause = g.size-1, now+firstSweep, firstSweep
}

func (g *Group) wanted(r wire.Rank) bool {
	p := &g.peers[r]
	if g.leaving != nil && !g.settled(r) {
		return true
	}
	switch {
	case p.status.Leaving && p.sizer.done(), g.detector.Suspect(r):
		return false
	case g.status.Regrouping && !p.status.Regrouping:
		return true
	case g.status.Broken:
		return !p.status.Broken
	}
	return !p.sizer.done() || g.surveying && !p.polled || g.eagerForRails(p)
}

func (g *Group) expireProbes(now packet.Time) {
	if now < g.probeDeadline() {
		return
	}
	if g.resumeAt > 0 {
		g.resumeAt, g.sweepAt = 0, now+g.sweepPause
		return
	}
	g.sweepAt, g.sweepPause = packet.Never, min(2*g.sweepPause, lastSweep)
	for r := range g.others.All() {
		if g.wanted(r) {
			g.unswept, g.sweepAt = g.size-1, now+g.sweepPause
			return
		}
	}
}

// sweep goes on with the sweep, and reports true if the outbox filled up. Each rank starts somewhere else.
func (g *Group) sweep(now packet.Time) (more bool) {
	for ; g.unswept > 0 && g.resumeAt == 0; g.unswept-- {
		if !g.node.out.Roomy() {
			return true
		}
		if r := wire.Rank((g.Rank() + g.unswept) % g.size); g.wanted(r) {
			if !g.peers[r].sizer.done() {
				if g.burst++; g.burst > sizingBurst {
					g.resumeAt = now + sizingPause
					break
				}
			}
			g.detector.Asked(now, r)
			g.probe(now, r)
		}
	}
	g.burst = 0
	return false
}

func (g *Group) newProbe(now packet.Time, to wire.Rank) *wire.Probe {
	m := &wire.Probe{To: to, Stamp: stampOf(now), Status: g.status, Fault: g.fault}
	m.Status.SawLeaving, m.Status.Alarm = g.peers[to].status.Leaving, g.detector.Raised()
	if box := g.mailboxes[to]; box != nil {
		m.Received = box.received
	}
	return m
}

// patience is how long an answer is awaited before the question is put again. Where the ranks are short of CPU,
// probes that came at their usual pace would take what is left of it, and all ranks would soon seem dead.
func (g *Group) patience() time.Duration { return min(2*g.lag, g.node.DeadAfter/8) }

// timeAnswer rises slowly, so that one peer which was frozen counts for little.
func (g *Group) timeAnswer(now packet.Time, stamp uint32) {
	if took := min(time.Duration(stampOf(now)-stamp)*time.Microsecond, g.node.DeadAfter/8); took > g.lag {
		g.lag += (took - g.lag) / 16
	} else {
		g.lag -= (g.lag - took) / 8
	}
}

func stampOf(now packet.Time) uint32 { return uint32(now / time.Microsecond) }

func (g *Group) probe(now packet.Time, r wire.Rank) {
	p := &g.peers[r]
	if p.unanswered && now < p.probedAt+g.patience() {
		return
	}
	m := g.newProbe(now, r)
	p.probedAt = now
	g.noteSilence(now, p)
	if g.tryRails(now, r); p.sizer.done() {
		g.probeKnown(p, m)
		return
	}
	source, silent := p.source, p.unanswered
	if p.rounds++; p.rounds > bestRailRounds && p.unanswered {
		source = g.nextSource(p)
	}
	p.unanswered = true
	for i, rail := range p.rails {
		for _, m.Length = range p.sizingProbes(i, rail, silent) {
			g.sendProbe(p, m, i, source)
		}
	}
}

// sizingProbes lists the lengths to try on a rail in this round. Silent says that the last round had no answer.
func (p *peer) sizingProbes(i int, rail wire.Rail, silent bool) (lengths []int) {
	switch first := p.hop.Path.Remote; {
	case first == rail.Addr:
		return p.sizer.first.Lengths()
	case !first.IsValid() && (i == 0 || p.rounds > bestRailRounds):
		return []int{int(rail.Datagram), 0}
	case !first.IsValid():
		return nil
	}
	if p.sizer.wants(int(rail.Datagram)) {
		lengths = append(lengths, int(rail.Datagram))
	}
	if silent && p.proved&(1<<i) != 0 {
		lengths = append(lengths, 0)
	}
	return lengths
}

func (g *Group) probed(now packet.Time, from packet.Path, r wire.Rank, m *wire.Probe) error {
	p := &g.peers[r]
	if m.To != g.self.Rank {
		g.node.stats.Drops[packet.Stranger]++ // another host's private address led here
		return nil
	}
	if m.Reply && (way(m.Rail).rail() >= len(p.rails) || way(m.Rail).source() >= g.sources()) || m.Fault != nil && !g.plausible(m.Fault) {
		return wire.ErrMalformed
	}
	if m.Reply {
		g.reached(now, p, m)
		g.detector.Answered(r)
		g.race.peerAnswered(now, r)
	}
	g.learn(now, r, m)
	if !m.Reply {
		reply := g.newProbe(now, r)
		reply.Reply, reply.Stamp, reply.Rail, reply.Reached = true, m.Stamp, m.Rail, uint16(m.Length+p.hop.Seal.Overhead())
		back := g.replyPath(from, p, way(m.Rail))
		if !p.has(back.Remote) {
			reply.Fault = nil // an address that has proved nothing gets no more than it sent
		}
		g.send(p.hop, back, reply)
	}
	g.checkLeft(now)
	return nil
}

// reached takes in a reply's news of the path.
func (g *Group) reached(now packet.Time, p *peer, m *wire.Probe) {
	w := way(m.Rail)
	p.answeredAt = now
	p.answerTook = time.Duration(stampOf(now)-m.Stamp) * time.Microsecond
	if p.polled, p.silence = true, (join.Silence{}); p.unanswered { // the first reply came the quickest way
		p.unanswered, p.source = false, w.source()
		g.timeAnswer(now, m.Stamp)
	}
	rail := p.rails[w.rail()]
	switch {
	case !p.hop.Path.Remote.IsValid():
		p.hop.Path.Remote, p.sizer.first.Top, p.proved = rail.Addr, int(rail.Datagram), 1<<w.rail()
	case p.untried(w.rail()):
		p.hop.AddRail(packet.Path{Remote: rail.Addr})
		p.proved |= 1 << w.rail()
	}
	if p.sizer.done() {
		return
	}
	p.sizer.answered(int(m.Reached), rail.Addr == p.hop.Path.Remote)
	if p.sizer.done() {
		p.hop.SetMTU(p.sizer.first.Best)
		g.sized++
		g.expireSetup(now)
	}
}

// learn takes in a peer's status. Probes can overtake each other, so it only ever moves forward.
func (g *Group) learn(now packet.Time, r wire.Rank, m *wire.Probe) {
	s, told := &g.peers[r].status, m.Status
	stopped := told.Regrouping && !s.Regrouping || told.Leaving && !s.Leaving
	*s = wire.Status{
		Entered: max(s.Entered, told.Entered), Completed: max(s.Completed, told.Completed),
		Broken: s.Broken || told.Broken, Regrouping: s.Regrouping || told.Regrouping,
		Leaving: s.Leaving || told.Leaving, SawLeaving: s.SawLeaving || told.SawLeaving,
	}
	if box := g.mailboxes[r]; box != nil {
		g.confirm(now, box, m.Received)
	}
	if told.Alarm {
		g.detector.Alarm(now)
	}
	if m.Fault != nil {
		g.hear(now, m.Fault)
	}
	if stopped {
		g.peerStopped(now, r)
	}
}
