package rank

import (
	"net/netip"
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

const (
	// probeSources is how many source ports probes try, at most; extraProbes of them in each round.
	probeSources = 16
	extraProbes  = 3
	// A peer's further rails are tried eagerRailRounds times when the epoch begins, and then ever more rarely.
	eagerRailRounds = 3
	maxRailPause    = 10 * time.Second
)

// A way is how a probe travels, as its Rail field tells and its reply repeats: to which of the peer's
// rails, and from which source port. The reply leaves from the peer's port of the same number.
type way uint8

func wayOf(rail int, source uint8) way { return way(int(source)*wire.MaxRails + rail) }

func (w way) rail() int     { return int(w % wire.MaxRails) }
func (w way) source() uint8 { return uint8(w / wire.MaxRails) }

// ways is what is known of how control packets reach a peer. Routers hash each source port onto one path,
// so a single dead link must not be taken for a dead rank.
type ways struct {
	source     uint8 // of the latest probe that was answered
	tried      uint8 // the source that was tried last in its place
	unanswered bool
	checkAt    packet.Time // from when a Repair takes a probe with it

	proved     uint8 // a bit for each rail that the hop has
	railRounds int
	railsAt    packet.Time
}

// tell sends a control packet straight to a rank, on each rail that is known to lead to it.
func (g *Group) tell(r wire.Rank, m wire.Message) {
	p := &g.peers[r]
	if probe, ok := m.(*wire.Probe); ok { // a last word, which is not said again if its way is dead
		p.unanswered = true
		g.probeKnown(p, probe)
		return
	}
	for i, rail := range p.rails {
		if p.proved&(1<<i) != 0 {
			g.send(p.hop, packet.Path{Remote: rail.Addr, Source: p.source}, m)
		}
	}
}

func (g *Group) sendProbe(p *peer, m *wire.Probe, rail int, source uint8) {
	m.Rail = uint8(wayOf(rail, source))
	probe := *m
	probe.Length = max(0, m.Length-p.hop.Seal.Overhead())
	to := packet.Path{Remote: p.rails[rail].Addr, Source: source}
	if probe.Length == 0 {
		g.send(p.hop, to, &probe)
		return
	}
	probe.Fault = nil // it tests a length, and so must have that length and go whole
	g.node.out.Control(to, p.hop.Seal.Seal(wire.AppendControl(g.node.out.Tail(), g.self, &probe)))
}

func (g *Group) sources() uint8 { return uint8(min(g.node.port.Sources(), probeSources)) }

func (g *Group) nextSource(p *peer) uint8 {
	p.tried = (p.tried + 1) % g.sources()
	return p.tried
}

// probeKnown probes the rails that are in use: after a silence, from further ports too.
func (g *Group) probeKnown(p *peer, m *wire.Probe) {
	for i := range p.rails {
		if p.proved&(1<<i) == 0 {
			continue
		}
		g.sendProbe(p, m, i, p.source)
		for n := uint8(1); p.unanswered && n <= extraProbes && n < g.sources(); n++ {
			g.sendProbe(p, m, i, g.nextSource(p))
		}
	}
	p.unanswered = true
}

// untried reports whether the peer has a first rail, and its i-th is not in use.
func (p *peer) untried(i int) bool { return p.proved != 0 && p.proved&(1<<i) == 0 }

func (g *Group) eagerForRails(p *peer) bool {
	for i := 0; g.datagram > 0 && p.railRounds < eagerRailRounds && i < len(p.rails); i++ {
		if p.untried(i) {
			return true
		}
	}
	return false
}

// tryRails probes each rail of a peer that is not in use, if it is time to.
func (g *Group) tryRails(now packet.Time, r wire.Rank) {
	p := &g.peers[r]
	// A silent peer may be beyond a rail that died before any other was proved, and cannot wait for the pause.
	if !g.detector.Suspect(r) && (now < p.railsAt || g.datagram == 0) {
		return
	}
	p.railsAt = packet.Never
	for i := range p.rails {
		if p.untried(i) {
			m := g.newProbe(now, r)
			m.Fault = nil
			g.sendProbe(p, m, i, uint8(p.railRounds%int(g.sources())))
			p.railsAt = now + min(firstSweep<<min(p.railRounds, 20), maxRailPause)
		}
	}
	p.railRounds++
}

// replyPath is the way back for a probe. Only a rank's main port receives, and it is the same on all rails.
func (g *Group) replyPath(from packet.Path, p *peer, w way) packet.Path {
	if w.source() > 0 && len(p.rails) > 0 {
		from.Remote = netip.AddrPortFrom(from.Remote.Addr(), p.rails[0].Addr.Port())
	}
	from.Source = w.source() % g.sources()
	return from
}

func (p *peer) provedRails() (addrs []netip.AddrPort) {
	for i, rail := range p.rails {
		if p.proved&(1<<i) != 0 {
			addrs = append(addrs, rail.Addr)
		}
	}
	return addrs
}

// has reports whether an address is a rail of the peer that has proved that it receives.
func (p *peer) has(addr netip.AddrPort) bool {
	for i, rail := range p.rails {
		if rail.Addr == addr && p.proved&(1<<i) != 0 {
			return true
		}
	}
	return false
}
