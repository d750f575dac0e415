package peer

import (
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
)

const (
	// A peer's further rails are tried eagerRounds times when the epoch begins, and then ever more rarely.
	eagerRounds  = 3
	maxRailPause = 10 * time.Second
)

// railSearch paces the probes of the rails that have not answered.
type railSearch struct {
	rounds int
	nextAt packet.Time
}

// untried reports whether the peer has a first rail, and this one is not in use.
func (p *Peer) untried(rail int) bool { return p.proved != 0 && !p.uses(rail) }

// prove gives the hop a rail that has answered.
func (p *Peer) prove(i int) {
	rail := p.rails[i]
	switch {
	case p.proved == 0:
		p.Hop.Path.Remote = rail.Addr
		if p.Sized() { // by way of the mailbox; if this path is narrower still, the hop finds that out
			p.Hop.SetMTU(min(p.sizer.best, int(rail.Datagram)))
		} else {
			p.sizer.first.Top = int(rail.Datagram)
		}
	case p.untried(i):
		p.Hop.AddRail(packet.Path{Remote: rail.Addr})
	}
	p.proved |= 1 << i
}

// WantsProbe reports whether the peer's paths are still being explored.
func (p *Peer) WantsProbe() bool {
	allProved := int(p.proved) == 1<<len(p.rails)-1
	return !p.Sized() || p.set.agreed && p.search.rounds < eagerRounds && !allProved && !p.detour.taken
}

// TryRails probes each rail that is not in use, if it is time to. It is called before data is sent too.
func (p *Peer) TryRails(now packet.Time) {
	// A silent peer may be beyond a rail that died before any other was proved, and cannot wait for the pause.
	if !p.set.cfg.View.Detector.Suspect(p.rank) && (now < p.search.nextAt || !p.set.agreed) {
		return
	}
	p.search.nextAt = packet.Never
	for i := range p.rails {
		if p.untried(i) {
			m := p.newProbe(now)
			m.Fault = nil
			p.sendProbe(*m, i, uint8(p.search.rounds%int(p.set.Sources())))
			p.search.nextAt = now + min(firstSweep<<min(p.search.rounds, 20), maxRailPause)
		}
	}
	p.search.rounds++
}
