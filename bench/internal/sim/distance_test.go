package sim

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/faulttol"
	"github.com/braid-collectives/braid/internal/proto/rank"
)

// A haul is what length adds to a link.
type haul struct {
	delay, jitter time.Duration // the jitter is each packet's own, and so reorders them
	loss          float64       // at each receiver
}

func (h haul) takes(r *rand.Rand) time.Duration {
	if h.jitter == 0 {
		return h.delay
	}
	return h.delay + time.Duration(r.Int64N(int64(h.jitter)))
}

func (h haul) loses(r *rand.Rand) bool { return h.loss > 0 && r.Float64() < h.loss }

const stockBuffer = 212992

// wan is four ranks on a star, with a round trip between any two.
func wan(t *testing.T, mbit float64, roundTrip time.Duration, switchd bool, buffer int) *shaped {
	s := newShaped(t, mbit)
	s.haul.delay, s.buffer = roundTrip/4, buffer
	var addrs []netip.AddrPort
	if switchd {
		addrs = append(addrs, s.addSwitch("leaf").addr)
	}
	s.addRanks(4, 4, []string{"leaf"}, addrs...)
	return s
}

// excess is how many times as long a sum takes, after two others, as its bytes and one round trip do.
func (s *shaped) excess(mib int, switchd bool) float64 {
	s.t.Helper()
	s.sum(mib)
	s.sum(mib)
	bytes := mib << 20 * (fullDatagram + framing) / (fullDatagram - 64)
	if !switchd {
		bytes += bytes / 2
	}
	return float64(s.sum(mib)) / float64(s.pipe("0", "leaf").takes(bytes)+4*s.haul.delay)
}

func TestLongPathsAreFilled(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		roundTrip, jitter time.Duration
		switchd           bool
		buffer            int
		loss, most        float64
	}{
		{roundTrip: 6 * time.Millisecond, switchd: true, buffer: stockBuffer, most: 1.1},
		{roundTrip: 50 * time.Millisecond, buffer: stockBuffer, most: 1.3},
		{roundTrip: 50 * time.Millisecond, jitter: time.Millisecond, switchd: true, buffer: stockBuffer, loss: 0.001, most: 1.4},
		{roundTrip: 300 * time.Millisecond, switchd: true, buffer: 4 << 20, most: 1.5},
		{roundTrip: 300 * time.Millisecond, buffer: 4 << 20, most: 1.7},
	} {
		s := wan(t, 200, c.roundTrip, c.switchd, c.buffer)
		s.haul.jitter, s.haul.loss = c.jitter, c.loss
		require.Less(t, s.excess(4, c.switchd), c.most, "%+v", c)
		for _, n := range s.nodes {
			stats := n.Stats()
			require.Zero(t, stats.SwitchFailures+stats.Blocks.Repaired, "%+v", c)
			require.Equal(t, c.switchd, stats.Switches > 0, "%+v", c)
		}
	}
}

func TestNextEpochRemembersALongPath(t *testing.T) {
	t.Parallel()
	s := wan(t, 200, 200*time.Millisecond, true, 4<<20)
	s.sum(0)
	first := s.sum(4)
	s.sum(4)
	for r, g := range s.groups {
		s.groups[r] = nil
		s.step(s.hosts[r], func() { g.Regroup(s.now, false, func(next *rank.Group, _ error) { s.groups[r] = next }) })
	}
	s.sum(0)
	require.Less(t, s.sum(4), first*3/4)
}

func TestFarSwitchesLinkAndStayLinked(t *testing.T) {
	t.Parallel()
	s := newShaped(t, 200)
	s.haul.delay = 150 * time.Millisecond
	s.addSwitch("a")
	s.addSwitch("b", "a")
	s.wait(3 * time.Second)
	for _, leaf := range []string{"a", "b"} {
		s.addRanks(1, 2, []string{leaf}, s.switches[leaf].addr)
	}
	for _, n := range s.nodes {
		n.DeadAfter = 10 * time.Second
	}
	s.sum(1)
	s.wait(2 * time.Second)
	s.sum(1)
	for _, leaf := range []string{"a", "b"} {
		require.Zero(t, s.stats(leaf).LinkFailures)
		require.Greater(t, s.stats(leaf).Results, uint64(1400))
	}
}

func TestDistanceIsNoVerdictAndHidesNone(t *testing.T) {
	t.Parallel()
	for _, switchd := range []bool{false, true} {
		w := &ward{shaped: wan(t, 100, 300*time.Millisecond, switchd, 4<<20), errs: make([]error, 4)}
		for _, n := range w.nodes {
			n.HungAfter, n.Timeout, n.DeadAfter = 5*time.Second, time.Hour, 10*time.Second
		}
		for range 16 {
			w.sumBytes(256 << 10)
			require.False(t, slices.ContainsFunc(w.groups[1].Monitor.Verdicts(), func(v faulttol.Verdict) bool { return v.Kind.Stops() || v.Kind.Slows() }))
		}
		w.startSum(1<<10, 0, 1, 3)
		require.Equal(t, []string{fmt.Sprintf("%s: rank 2 (gpu-2)", faulttol.HungOutside)}, w.watch(1, 10*time.Second))
	}
}

func TestLossOnALongPathCostsNoMerging(t *testing.T) {
	t.Parallel()
	s := wan(t, 200, 300*time.Millisecond, true, 4<<20)
	s.sum(1)
	s.sum(1)
	before := s.stats("leaf")
	s.haul.loss = 0.002
	s.sum(2)
	require.Greater(t, s.stats("leaf").Hops.Resent, before.Hops.Resent)
	require.Equal(t, before.Slots.Expired, s.stats("leaf").Slots.Expired)
}
