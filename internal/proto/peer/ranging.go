package peer

import (
	"time"

	"github.com/braid-collectives/braid/wire"
)

const (
	// Near is a round trip below which a peer is surely at this rank's site: 400 km of fibre.
	Near = 4 * time.Millisecond
	// rangingRounds of probes must all be slow before a peer counts as far, and not just busy.
	rangingRounds = 3
)

// ranging finds the shortest round trip to a peer.
type ranging struct {
	shortest time.Duration // 0 until it has answered
	rounds   int           // that were answered
	sameHost bool
}

func (r *ranging) done() bool {
	return r.sameHost || r.rounds >= rangingRounds || r.shortest > 0 && r.shortest < Near
}

// answered reports whether it has just become done.
func (r *ranging) answered(took time.Duration, firstOfRound bool) bool {
	before := r.done()
	if r.shortest == 0 || took < r.shortest {
		r.shortest = max(took, 1)
	}
	if firstOfRound {
		r.rounds++
	}
	return r.done() && !before
}

// Ranged reports whether further probes would tell no more of how far the peer is.
func (p *Peer) Ranged() bool { return p.ranging.done() }

// Ranged reports whether all peers are.
func (s *Set) Ranged() bool { return s.unranged == 0 }

// RoundTrips has the shortest to each rank so far, and 0 for those on this host.
func (s *Set) RoundTrips() []time.Duration {
	trips := make([]time.Duration, len(s.peers))
	for r := range trips {
		if ranging := &s.At(wire.Rank(r)).ranging; !ranging.sameHost {
			trips[r] = ranging.shortest
		}
	}
	return trips
}
