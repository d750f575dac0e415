package peer

import (
	"github.com/braid-collectives/braid/internal/proto/pmtu"
	"github.com/braid-collectives/braid/wire"
)

// bestRailRounds go to a peer's best rail alone, so that it wins if it works.
const bestRailRounds = 3

// A sizer finds the longest datagram that reaches a peer on any rail. It searches the rail that answered first, which
// is often a management network. The others are only tried at the length that their interfaces allow, if that is more.
type sizer struct {
	first     pmtu.Search
	top, best int // over all rails: what the interfaces allow, and what has got through
	rounds    int
}

func newSizer(rails []wire.Rail) (s sizer) {
	for _, rail := range rails {
		s.top = max(s.top, int(rail.Datagram))
	}
	return s
}

func (s *sizer) done() bool { return s.first.Done() && s.best >= s.top || s.first.Exhausted() }

// lengths lists those to try on a rail in this round. First says that it is the rail that answered first, and silent
// that the last round had no answer.
func (s *sizer) lengths(rails *railSet, i int, first, silent bool) (lengths []int) {
	datagram := int(rails.all[i].Datagram)
	switch {
	case first:
		return s.first.Lengths()
	case rails.proved == 0 && (i == 0 || s.rounds > bestRailRounds):
		return []int{datagram, 0}
	case rails.proved == 0:
		return nil
	}
	if datagram > s.best {
		lengths = append(lengths, datagram)
	}
	if silent && rails.uses(i) {
		lengths = append(lengths, 0)
	}
	return lengths
}

// answered takes in the length of a probe that got through, on the first rail or another. A short one ends a round on any.
func (s *sizer) answered(length int, first bool) {
	if first || length < wire.MinDatagram {
		s.first.Answered(length)
	}
	s.best = max(s.best, s.first.Best, min(length, s.top))
}

// assume ends the search with a given result.
func (s *sizer) assume(datagram int) {
	*s = sizer{first: pmtu.Search{Top: datagram, Best: datagram}, top: datagram, best: datagram}
}

// Sized reports whether the longest datagram that reaches the peer is known.
func (p *Peer) Sized() bool { return p.sizer.done() }

// FirstRail is what the search of the first rail has found.
func (p *Peer) FirstRail() pmtu.Search { return p.sizer.first }

func (p *Peer) probeSizes(m *wire.Probe) {
	source, silent := p.source, p.unanswered
	p.sizer.rounds++
	if p.sizer.rounds > bestRailRounds && silent {
		source = p.nextSource()
	}
	p.unanswered = true
	for i, rail := range p.rails.all {
		for _, m.Length = range p.sizer.lengths(&p.rails, i, rail.Addr == p.Hop.Path.Remote, silent) {
			p.sendProbe(*m, i, source)
		}
	}
}

// checkSized follows a step of a search that was not done. It reports whether that has ended it.
func (p *Peer) checkSized() bool {
	if !p.Sized() {
		return false
	}
	p.Hop.SetMTU(p.sizer.first.Best)
	p.set.unsized--
	return true
}
