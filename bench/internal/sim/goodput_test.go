package sim

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// The scenes of braid-bench paths, with smaller tensors and in simulated time, so they always play alike.

// pool is ranks round a switch that only forwards, with a switchd on each of some spare hosts.
func pool(t *testing.T, ranks, servers int) *shaped {
	s := newShaped(t, 250)
	var addrs []netip.AddrPort
	for i := range servers {
		name := fmt.Sprint("server", i)
		s.leaves[name], addrs = []string{"leaf"}, append(addrs, s.addSwitch(name).addr)
	}
	s.addRanks(ranks, ranks, []string{"leaf"}, addrs...)
	return s
}

// star is ranks with a rail to each of some leaves, which are not linked.
func star(t *testing.T, ranks, rails int, switchd bool) *shaped {
	s := newShaped(t, 200)
	var leaves []string
	var addrs []netip.AddrPort
	for i := range rails {
		leaves = append(leaves, fmt.Sprint("leaf", i))
		if switchd {
			addrs = append(addrs, s.addSwitch(leaves[i]).rail(i))
		}
	}
	s.addRanks(ranks, ranks, leaves, addrs...)
	return s
}

func (s *shaped) setRail(rail int, mbit float64) {
	for r := range s.hosts {
		s.setRate(fmt.Sprint(r), fmt.Sprint("leaf", rail), mbit)
	}
}

// clos is two leaves of two ranks, under four spines.
func clos(t *testing.T, switchd, static bool) *shaped {
	s := newShaped(t, 200)
	s.spines, s.static = []string{"spine0", "spine1", "spine2", "spine3"}, static
	for i := 0; switchd && i < len(s.spines); i++ {
		s.addSwitch(s.spines[i])
	}
	for _, leaf := range []string{"leaf0", "leaf1"} {
		var addrs []netip.AddrPort
		if switchd {
			addrs = append(addrs, s.addSwitch(leaf, s.spines...).addr)
		}
		s.addRanks(2, 4, []string{leaf}, addrs...)
	}
	return s
}

// merge is the number of contributions in each partial that has reached a leader.
func (s *shaped) merge() float64 {
	var contributions, partials uint64
	for _, n := range s.nodes {
		contributions, partials = contributions+n.Stats().Blocks.Contributions, partials+n.Stats().Blocks.Partials
	}
	return float64(contributions) / float64(partials)
}

func TestPoolIsNoSlowerThanNoneFromTheStart(t *testing.T) {
	t.Parallel()
	first := func(servers int) (took time.Duration) {
		s := pool(t, 8, servers)
		s.sum(0)
		for _, kib := range []int{256, 512, 1024, 2048} {
			took += s.sumBytes(kib << 10)
		}
		return took
	}
	none := first(0).Seconds()
	require.Less(t, first(1).Seconds(), 1.03*none)
	require.Less(t, first(4).Seconds(), 0.9*none)
}

func TestPoolWithAFastLinkComesToTakeEveryStripe(t *testing.T) {
	t.Parallel()
	s := pool(t, 3, 1)
	s.setRate("server0", "leaf", 4*s.mbit)
	s.sum(16)
	require.Greater(t, s.goodput(4), 0.85*s.mbit)
}

func TestPoolThatCannotNameItsNICsFindsTheSplit(t *testing.T) {
	t.Parallel()
	none := pool(t, 6, 0).goodput(4)
	for servers, gain := range map[int]float64{1: 0.95, 3: 1.2} {
		s := pool(t, 6, servers)
		s.bridged = true
		s.sum(16)
		require.Greater(t, s.goodput(6), gain*none, "%d servers", servers)
	}
}

func TestSwitchInTheNetworkKeepsEveryStripe(t *testing.T) {
	t.Parallel()
	s := star(t, 4, 1, true)
	require.Greater(t, s.goodput(8), 0.85*s.mbit)
	require.InDelta(t, 3, s.merge(), 0)
}

func TestRailsAddUpAndOneMayBeCut(t *testing.T) {
	t.Parallel()
	for _, switchd := range []bool{false, true} {
		one, s := star(t, 3, 1, switchd).goodput(4), star(t, 3, 2, switchd)
		require.Greater(t, s.goodput(8), 1.8*one, "switchd: %t", switchd)
		s.after(20*time.Millisecond, func() { s.setRail(0, 0) })
		require.Less(t, s.sum(4), time.Second+s.sum(4), "switchd: %t", switchd)

		s = star(t, 3, 2, switchd)
		s.setRail(1, 50)
		require.Greater(t, s.goodput(16), 0.85*1.25*one, "switchd: %t", switchd)
	}
}

func TestQPsLeaveASlowUplink(t *testing.T) {
	t.Parallel()
	quiet := clos(t, false, false).goodput(4)
	for seed := range uint64(3) {
		s := clos(t, false, false)
		s.seed = seed
		s.setRate("leaf0", "spine0", 20)
		require.Greater(t, s.goodput(4), 0.75*quiet, "seed %d", seed)
	}
}

func TestSwitchesLeaveSlowUplinks(t *testing.T) {
	t.Parallel()
	congested := func(static bool) float64 {
		s := clos(t, true, static)
		s.setRate("leaf0", "spine0", 20)
		s.setRate("leaf0", "spine1", 20)
		return s.goodput(4)
	}
	adaptive := congested(false)
	require.Greater(t, adaptive, 0.85*clos(t, true, false).goodput(4))
	require.Greater(t, adaptive, 2*congested(true))
}

func TestSwitchesLeaveALinkThatWasAlwaysFull(t *testing.T) {
	t.Parallel()
	s := clos(t, true, false)
	s.pipe("leaf0", "spine0").foreign, s.pipe("spine0", "leaf0").foreign = 35*time.Millisecond, 35*time.Millisecond
	s.sum(2)
	before := s.stats("spine0")
	s.sum(4)
	require.InDelta(t, before.Partials+before.Results, s.stats("spine0").Partials+s.stats("spine0").Results, 60, "of some 6,000 packets")
}

func TestDeadSpineOrLinkIsAShortStall(t *testing.T) {
	t.Parallel()
	s := clos(t, true, false)
	s.sum(1)
	usual := s.sum(2)
	s.after(usual/2, func() { s.kill(s.switches["spine0"].host) })
	require.Less(t, s.sum(2), usual+500*time.Millisecond)
	s.after(usual/2, func() { s.setRate("leaf0", "spine1", 0) })
	require.Less(t, s.sum(2), usual+500*time.Millisecond)
	s.wait(time.Second)
	require.Less(t, s.sum(2), usual*5/4)
}

func TestFabricMendsACutLinkWithoutRepair(t *testing.T) {
	t.Parallel()
	for step := range time.Duration(4) {
		s := clos(t, true, false)
		s.sum(0)
		s.wait(time.Second)
		s.after((5+7*step)*time.Millisecond, func() { s.setRate("leaf0", "spine1", 0) })
		require.Less(t, s.sum(2), 400*time.Millisecond)
		for _, n := range s.nodes {
			require.Zero(t, n.Stats().Blocks.Repaired)
		}
	}
}

// Repairs go directly, so some would have to cross the link that is cut.
func TestLateRankCausesNoRepairAfterALinkWasLost(t *testing.T) {
	t.Parallel()
	s := clos(t, true, false)
	s.sum(0)
	s.wait(time.Second)
	s.after(5*time.Millisecond, func() { s.setRate("leaf0", "spine1", 0) })
	s.sum(2)
	s.lag = 80 * time.Millisecond
	s.sum(2)
	for _, n := range s.nodes {
		require.Zero(t, n.Stats().Blocks.Repaired)
	}
}

// Groups a and b have the ranks, and a link between their first spines. Their second spines meet in one spine
// of group c, which is a link longer; their third in two of group d, which is three longer.
func TestDragonflyTakesEachDetourOnlyUnderLoad(t *testing.T) {
	t.Parallel()
	s := newShaped(t, 800)
	s.onePort = true // the last shares swing from 0.3 to 0.75 with the least change of timing, such as a probe
	for _, names := range [][]string{
		{"a1"}, {"a2"}, {"a3"}, {"b1", "a1"}, {"b2"}, {"b3"}, {"c1", "a2", "b2"}, {"d1", "a3"}, {"d2", "b3"}, {"d", "d1", "d2"},
	} {
		s.addSwitch(names[0], names[1:]...)
	}
	for _, leaf := range []string{"a", "b"} {
		s.addRanks(1, 2, []string{leaf}, s.addSwitch(leaf, leaf+"1", leaf+"2", leaf+"3").addr)
		s.setRate(fmt.Sprint(len(s.hosts)-1), leaf, 200)
	}
	s.wait(time.Second)
	// spread is the shares of a sum that take the shortest path, and each detour.
	spread := func() (shares [3]float64) {
		s.sum(2)
		var total float64
		for _, sign := range []float64{-1, 1} {
			for i, name := range []string{"b1", "c1", "d"} {
				carried := sign * float64(s.stats(name).Forwarded+s.stats(name).Results)
				shares[i], total = shares[i]+carried, total+carried
			}
			if sign < 0 {
				s.sum(4)
			}
		}
		return [3]float64{shares[0] / total, shares[1] / total, shares[2] / total}
	}
	require.Equal(t, [3]float64{1, 0, 0}, spread())
	s.setRate("a1", "b1", 20)
	shares := spread()
	require.Greater(t, shares[1], 0.7, "%v", shares)
	require.Less(t, shares[2], 0.05, "%v", shares)
	s.setRate("a2", "c1", 20)
	shares = spread()
	require.Greater(t, shares[2], 0.25, "%v", shares)
	s.setRate("a1", "b1", 800)
	s.wait(time.Second)
	require.Equal(t, [3]float64{1, 0, 0}, spread())
}
