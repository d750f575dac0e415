package steer

import (
	"encoding/binary"
	"math"
	"slices"
	"time"

	"github.com/braid-collectives/braid/internal/proto/peer"
	"github.com/braid-collectives/braid/wire"
)

const (
	// siteGap is how many times as far as a site's own ranks the next site must be.
	siteGap = 4
	// maxSitedRanks is the most that a word of a Ballot can name.
	maxSitedRanks = 1 << 15

	endless time.Duration = math.MaxInt64
)

// A Site is ranks that are near each other, and far from all others.
type Site struct {
	Lowest wire.Rank
	// LacksSwitch says that stripes may take a switch, but that none here joins this site to the others.
	LacksSwitch bool
}

// Sites has each rank's.
type Sites []Site

// Count is how many different ones there are.
func (s Sites) Count() (n int) {
	for r, site := range s {
		if int(site.Lowest) == r {
			n++
		}
	}
	return n
}

// With lists the ranks at a rank's site.
func (s Sites) With(r wire.Rank) (ranks []int) {
	for other, site := range s {
		if site == s[r] {
			ranks = append(ranks, other)
		}
	}
	return ranks
}

// A Survey is one rank's shortest round trip to each rank. A busy host only makes those longer, so it may take a near
// rank for far, and hardly a far one for near.
type Survey []time.Duration

// horizon is the round trip to the nearest rank at another site: the one after the widest gap.
func (s Survey) horizon() time.Duration {
	horizon, widest, last := endless, float64(siteGap), peer.Near/siteGap
	for _, trip := range slices.Sorted(slices.Values(s)) {
		if gap := float64(trip) / float64(last); gap >= widest {
			horizon, widest = trip, gap
		}
		last = max(last, trip)
	}
	return horizon
}

// Divides reports whether some ranks are far, and some on other hosts near. Only then can sites save anything.
func (s Survey) Divides() bool {
	horizon := s.horizon()
	return len(s) <= maxSitedRanks && horizon != endless &&
		slices.ContainsFunc(s, func(trip time.Duration) bool { return trip > 0 && trip < horizon })
}

// A Ballot is a uint16 for each rank. Of all ranks' Ballots the least in each place gives the Sites, so one rank that
// finds two others near outweighs any that were too busy to.
type Ballot []byte

// Ballot gives each near rank the lowest of them, doubled, and 1 more if this rank's switches cannot stand for its site.
// Reach is that of its Uplinks, or 0 if no rank has a switch.
func (s Survey) Ballot(reach time.Duration) Ballot {
	horizon := s.horizon()
	word := uint16(slices.IndexFunc(s, func(trip time.Duration) bool { return trip < horizon })) << 1
	if reach >= horizon/siteGap {
		word |= 1
	}
	ballot := make(Ballot, 0, 2*len(s))
	for _, trip := range s {
		if trip < horizon {
			ballot = binary.LittleEndian.AppendUint16(ballot, word)
		} else {
			ballot = binary.LittleEndian.AppendUint16(ballot, math.MaxUint16)
		}
	}
	return ballot
}

// Sites reads the least of all Ballots: a rank is at the site of the lower rank that it is given. Any bytes give some
// Sites. It returns nil for a single site.
func (b Ballot) Sites() Sites {
	sites := make(Sites, len(b)/2)
	for r := range sites {
		word := binary.LittleEndian.Uint16(b[2*r:])
		sites[r] = Site{Lowest: wire.Rank(r), LacksSwitch: word&1 != 0}
		if lower := int(word >> 1); lower < r {
			sites[r] = sites[lower]
		}
	}
	if sites.Count() < 2 {
		return nil
	}
	return sites
}
