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

// Sized reports whether the longest datagram that reaches the peer is known.
func (p *Peer) Sized() bool {
	s := &p.sizer
	return s.first.Done() && s.best >= s.top || s.first.Exhausted()
}

// FirstRail is what the search of the first rail has found.
func (p *Peer) FirstRail() pmtu.Search { return p.sizer.first }

func (p *Peer) probeSizes(m *wire.Probe) {
	source, silent := p.source, p.unanswered
	p.sizer.rounds++
	if p.sizer.rounds > bestRailRounds && silent {
		source = p.nextSource()
	}
	p.unanswered = true
	for i := range p.rails {
		for _, m.Length = range p.lengthsFor(i, silent) {
			p.sendProbe(*m, i, source)
		}
	}
}

// lengthsFor lists the lengths to try on a rail in this round. Silent says that the last round had no answer.
func (p *Peer) lengthsFor(i int, silent bool) (lengths []int) {
	rail := p.rails[i]
	switch {
	case rail.Addr == p.Hop.Path.Remote:
		return p.sizer.first.Lengths()
	case p.proved == 0 && (i == 0 || p.sizer.rounds > bestRailRounds):
		return []int{int(rail.Datagram), 0}
	case p.proved == 0:
		return nil
	}
	if int(rail.Datagram) > p.sizer.best {
		lengths = append(lengths, int(rail.Datagram))
	}
	if silent && p.uses(i) {
		lengths = append(lengths, 0)
	}
	return lengths
}

// assumeSize ends the search, if that is still going on, and reports whether it was.
func (p *Peer) assumeSize(datagram int) bool {
	if p.Sized() {
		return false
	}
	p.sizer = sizer{first: pmtu.Search{Top: datagram, Best: datagram}, top: datagram, best: datagram}
	p.Hop.SetMTU(datagram)
	p.set.unsized--
	return true
}

// measured takes in the length of a probe that got through, and reports whether that has ended the search.
// A short one ends a round on whichever rail it went.
func (p *Peer) measured(rail, length int) bool {
	if p.Sized() {
		return false
	}
	s := &p.sizer
	if p.rails[rail].Addr == p.Hop.Path.Remote || length < wire.MinDatagram {
		s.first.Answered(length)
	}
	s.best = max(s.best, s.first.Best, min(length, s.top))
	if p.Sized() {
		p.Hop.SetMTU(s.first.Best)
		p.set.unsized--
	}
	return p.Sized()
}
