package sim

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/wire"
)

// twoSites is braid-bench's network of that name, with even ranks at one site and odd ranks at the other.
type twoSites struct {
	*shaped
	crossed [2]int // bytes, from each
}

const longMbit = 100

// switchPlans give the switches of each site's ranks.
var switchPlans = map[string]func(s *shaped) [2][]netip.AddrPort{
	"no switchd": func(*shaped) (none [2][]netip.AddrPort) { return none },
	"one at each site": func(s *shaped) [2][]netip.AddrPort {
		return [2][]netip.AddrPort{{s.addSwitch("site0").addr}, {s.addSwitch("site1", "site0").addr}}
	},
	"one at each site, not linked": func(s *shaped) [2][]netip.AddrPort {
		return [2][]netip.AddrPort{{s.addSwitch("site0").addr}, {s.addSwitch("site1").addr}}
	},
	"one at each site, as a pool": func(s *shaped) [2][]netip.AddrPort {
		both := []netip.AddrPort{s.addSwitch("site0").addr, s.addSwitch("site1").addr}
		return [2][]netip.AddrPort{both, both}
	},
	"one for both sites": func(s *shaped) [2][]netip.AddrPort {
		one := []netip.AddrPort{s.addSwitch("site0").addr}
		return [2][]netip.AddrPort{one, one}
	},
	"one that the other site does not know": func(s *shaped) [2][]netip.AddrPort {
		return [2][]netip.AddrPort{{s.addSwitch("site0").addr}}
	},
}

func newTwoSites(t *testing.T, roundTrip time.Duration, plan string) *twoSites {
	s := &twoSites{shaped: newShaped(t, 1000)}
	s.setRate("site0", "site1", longMbit)
	long := [2]*pipe{s.pipe("site0", "site1"), s.pipe("site1", "site0")}
	long[0].foreign, long[1].foreign = roundTrip/2, roundTrip/2
	carry := s.carry
	s.carry = func(f flow, datagram []byte) {
		for _, p := range s.route(f) {
			for from := range long {
				if p == long[from] {
					s.crossed[from] += len(datagram) + framing
				}
			}
		}
		carry(f, datagram)
	}
	switches := switchPlans[plan](s.shaped)
	for r := range 8 {
		s.addRanks(1, 8, []string{fmt.Sprint("site", r%2)}, switches[r%2]...)
	}
	return s
}

func TestOneCopyCrossesBetweenSites(t *testing.T) {
	for plan := range switchPlans {
		t.Run(plan, func(t *testing.T) {
			t.Parallel()
			const mib = 3 // more than a window
			s := newTwoSites(t, 10*time.Millisecond, plan)
			s.sum(mib)
			for r, g := range s.groups {
				require.Equal(t, []int{r % 2, r%2 + 2, r%2 + 4, r%2 + 6}, g.Sites().With(wire.Rank(r)))
			}
			assert.Less(t, float64(max(s.crossed[0], s.crossed[1])), 1.25*(mib<<20), "with headers, the setup and resends")
		})
	}
}

func TestDelegatesFillALongLink(t *testing.T) {
	t.Parallel()
	s := newTwoSites(t, 50*time.Millisecond, "no switchd")
	s.sum(8)
	require.Greater(t, s.goodput(8), 0.75*longMbit)
	for _, n := range s.nodes {
		require.Positive(t, n.Stats().Blocks.Scale)
		require.Zero(t, n.Stats().Blocks.Expired, "a delegate has fallen behind its site")
	}
}

func TestOneSiteAndAStarOfLongLinksHaveNoSites(t *testing.T) {
	for _, latency := range []time.Duration{20 * time.Microsecond, 3 * time.Millisecond} {
		s := calm(6)
		s.Weather.Latency, s.Weather.Reorder = latency, 0.3
		counts, err := Run(s, nil)
		require.NoError(t, err)
		require.Zero(t, counts[sitesFound]+counts[sitesMistaken])
	}
}
