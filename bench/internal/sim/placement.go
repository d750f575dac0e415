package sim

import (
	"math/rand/v2"
	"slices"

	"github.com/braid-collectives/braid/wire"
)

// A Place says where a process runs. Zero is a host of its own, or a leaf that it does not know.
type Place struct{ Host, Leaf uint64 }

func (s *Scenario) addPlaces(r *rand.Rand) {
	hosts, leaves := pick[uint64](r, 0, 0, 2, 3, 5), pick[uint64](r, 0, 0, 2, 3, 4)
	for range s.Ranks + s.Replacements {
		p := Place{Host: r.Uint64N(hosts + 1), Leaf: r.Uint64N(leaves + 1)}
		if p.Host != 0 {
			p.Leaf = p.Host % (leaves + 1)
		}
		s.Places = append(s.Places, p)
	}
}

// addFullHosts lays some jobs out as launchers do: so many ranks to a host, in blocks or in turn, up to all on one.
// In half of those the ranks' faults give way to one that hits a whole host. Replacements wait on another.
func (s *Scenario) addFullHosts(r *rand.Rand) {
	if r.IntN(10) > 0 || s.Ranks < 2 {
		return
	}
	perHost, inTurn, leaves := pick(r, 2, 2, 3, 4, s.Ranks), r.IntN(3) == 0, r.IntN(3)
	hosts := (s.Ranks + perHost - 1) / perHost
	for i := range s.Places {
		host := i / perHost
		if i >= s.Ranks {
			host = hosts
		} else if inTurn {
			host = i % hosts
		}
		s.Places[i] = Place{Host: uint64(1 + host)}
		if leaves > 0 {
			s.Places[i].Leaf = uint64(1 + host%leaves)
		}
	}
	if hosts == 1 || r.IntN(2) == 0 {
		return
	}
	f, hit := s.fault(r, pick(r, hostKinds...)), uint64(1+r.IntN(hosts))
	f.Ranks, f.WholeHost = nil, true
	for rank, place := range s.Places {
		if place.Host == hit {
			f.Ranks = append(f.Ranks, rank)
		}
	}
	s.Faults = slices.DeleteFunc(s.Faults, func(f Fault) bool { return slices.Contains(rankKinds, f.Kind) && !f.InShrink })
	s.Faults = append(s.Faults, f)
}

func (s *Scenario) onOneHost() bool {
	apart := func(p Place) bool { return p.Host == 0 || p.Host != s.Places[0].Host }
	return s.Ranks > 1 && len(s.Places) > 0 && !slices.ContainsFunc(s.Places, apart)
}

// card describes the index-th process to be started. Those that share a host talk over its loopback.
func (p *process) card(index int) wire.Card {
	card := wire.Card{Nonce: p.nonce, Host: uint64(p.nonce), Name: p.name, Rails: p.railsOf(p.host)}
	if len(p.Places) == 0 {
		return card
	}
	place := p.Places[index%len(p.Places)]
	card.Leaf = place.Leaf
	if place.Host != 0 {
		card.Host = place.Host
		card.Rails = append(card.Rails, p.railOf(p.host, loopback))
	}
	return card
}
