package peer

import (
	"net/netip"
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

const (
	// A peer's further rails are tried eagerRounds times when the epoch begins, and then ever more rarely.
	eagerRounds  = 3
	maxRailPause = 10 * time.Second
)

// A railSet is a peer's addresses. It knows which have answered, and paces the probes of the others.
type railSet struct {
	all    []wire.Rail
	proved uint8 // a bit for each that has answered, and that the hop has

	rounds int // of probes of the others
	nextAt packet.Time
}

func (s *railSet) uses(rail int) bool { return s.proved&(1<<rail) != 0 }

// inUse yields the number and the address of each rail that has answered.
func (s *railSet) inUse(yield func(int, netip.AddrPort) bool) {
	for i, rail := range s.all {
		if s.uses(i) && !yield(i, rail.Addr) {
			return
		}
	}
}

// untried reports whether the peer has a first rail, and this one is not in use.
func (s *railSet) untried(rail int) bool { return s.proved != 0 && !s.uses(rail) }

// eager reports whether some rail is not in use, and has yet to have its first rounds.
func (s *railSet) eager() bool { return s.rounds < eagerRounds && int(s.proved) != 1<<len(s.all)-1 }

// nextRound returns the untried rails as bits, and the number of the round in which they are now to be probed.
func (s *railSet) nextRound(now packet.Time) (untried uint8, round int) {
	s.nextAt = packet.Never
	for i := range s.all {
		if s.untried(i) {
			untried |= 1 << i
			s.nextAt = now + min(firstSweep<<min(s.rounds, 20), maxRailPause)
		}
	}
	s.rounds++
	return untried, s.rounds - 1
}

// nearest returns the rail in use whose address has the longest prefix in common with another, or else rail 0.
func (s *railSet) nearest(to netip.Addr) (nearest int) {
	most, want := -1, to.As16()
	for i, addr := range s.inUse {
		have, same := addr.Addr().As16(), 0
		for same < 8*len(have) && (have[same/8]^want[same/8])>>(7-same%8) == 0 {
			same++
		}
		if same > most {
			nearest, most = i, same
		}
	}
	return nearest
}

// prove gives the hop a rail that has answered.
func (p *Peer) prove(i int) {
	rail := p.rails.all[i]
	switch {
	case p.rails.proved == 0:
		p.Hop.Path.Remote = rail.Addr
		if p.Sized() { // by way of the mailbox; if this path is narrower still, the hop finds that out
			p.Hop.SetMTU(min(p.sizer.best, int(rail.Datagram)))
		} else {
			p.sizer.first.Top = int(rail.Datagram)
		}
	case p.rails.untried(i):
		p.Hop.AddRail(packet.Path{Remote: rail.Addr})
	}
	p.rails.proved |= 1 << i
}

// WantsProbe reports whether the peer's paths are still being explored.
func (p *Peer) WantsProbe() bool {
	return !p.Sized() || p.set.agreed && p.rails.eager() && !p.detour.taken
}

// TryRails probes each rail that is not in use, if it is time to. It is called before data is sent too.
func (p *Peer) TryRails(now packet.Time) {
	// A silent peer may be beyond a rail that died before any other was proved, and cannot wait for the pause.
	if !p.set.cfg.View.Detector.Suspect(p.rank) && (now < p.rails.nextAt || !p.set.agreed) {
		return
	}
	untried, round := p.rails.nextRound(now)
	for i := range p.rails.all {
		if untried&(1<<i) != 0 {
			m := p.newProbe(now)
			m.Fault = nil
			p.sendProbe(*m, i, uint8(round%int(p.set.Sources())))
		}
	}
}
