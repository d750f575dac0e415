package sim

import (
	"math/rand/v2"

	"github.com/braid-collectives/braid/wire"
)

// A Place says where a process runs. Zero is a machine of its own, or a leaf that it does not know.
type Place struct{ Machine, Leaf uint64 }

func (s *Scenario) addPlaces(r *rand.Rand) {
	machines, leaves := pick[uint64](r, 0, 0, 2, 3, 5), pick[uint64](r, 0, 0, 2, 3, 4)
	for range s.Ranks + s.Replacements {
		p := Place{Machine: r.Uint64N(machines + 1), Leaf: r.Uint64N(leaves + 1)}
		if p.Machine != 0 {
			p.Leaf = p.Machine % (leaves + 1)
		}
		s.Places = append(s.Places, p)
	}
}

// card describes the index-th process to be started. Those that share a machine talk over its loopback.
func (p *process) card(index int) wire.Card {
	card := wire.Card{Nonce: p.nonce, Host: uint64(p.nonce), Name: p.name, Rails: p.railsOf(p.host)}
	if len(p.Places) == 0 {
		return card
	}
	place := p.Places[index%len(p.Places)]
	if card.Leaf = place.Leaf; place.Machine != 0 {
		card.Host = place.Machine
		card.Rails = append(card.Rails, p.railOf(p.host, loopback))
	}
	return card
}
