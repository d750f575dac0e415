package member

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/wire"
)

const ms = time.Millisecond

const deadAfter = 10 * time.Second

// A ring is a job's detectors, on a network without delay.
type ring struct {
	now       time.Duration
	detectors []*Detector
	lost      [][]wire.Rank // each rank's latest verdict
	dead      []wire.Rank
	probes    int
}

func newRing(size int) *ring {
	g := &ring{lost: make([][]wire.Rank, size)}
	for r := range size {
		g.detectors = append(g.detectors, NewDetector(0, wire.Rank(r), size, deadAfter))
	}
	return g
}

func (g *ring) run(d time.Duration) {
	for end := g.now + d; g.now < end; {
		g.now += 50 * ms
		for r, from := range g.detectors {
			if !slices.Contains(g.dead, wire.Rank(r)) && g.now >= from.Deadline() {
				g.lost[r] = from.Expire(g.now, func(to wire.Rank) { g.probe(from, to) })
			}
		}
	}
}

func (g *ring) probe(from *Detector, to wire.Rank) {
	g.probes++
	if slices.Contains(g.dead, to) {
		return
	}
	if from.Raised() {
		g.detectors[to].Alarm(g.now)
	}
	from.Answered(to)
}

func TestQuietRingWatchesOnlyNeighbours(t *testing.T) {
	g := newRing(100)
	g.run(5 * time.Second)
	require.Equal(t, 100*2*neighbours*10, g.probes)
}

func TestAllReachTheVerdictTogether(t *testing.T) {
	// Those in the middle of the long range have no living neighbour.
	for _, dead := range [][]wire.Rank{{0}, {3, 40, 41, 42, 43, 44, 45, 46, 47, 48, 49, 50, 51, 52}} {
		g := newRing(100)
		g.run(time.Second)
		g.dead = dead
		g.run(deadAfter)
		require.Empty(t, slices.Concat(g.lost...))
		g.run(2 * time.Second)
		for r, lost := range g.lost {
			require.True(t, slices.Contains(dead, wire.Rank(r)) || slices.Equal(dead, lost), "rank %d lost %v", r, lost)
		}
	}
}

func TestAlarmEndsWhenTheSuspectAnswers(t *testing.T) {
	g := newRing(30)
	g.dead = []wire.Rank{7}
	g.run(deadAfter - time.Second)
	require.True(t, g.detectors[20].Suspect(7))
	g.dead = nil
	g.run(3 * time.Second)
	g.probes = 0
	g.run(time.Second)
	require.Equal(t, 30*2*neighbours*2, g.probes)
	require.Empty(t, slices.Concat(g.lost...))
}

func TestFrozenRankAccusesNobody(t *testing.T) {
	d := NewDetector(0, 0, 2, deadAfter)
	d.Asked(0, 1)
	probes := 0
	require.Empty(t, d.Expire(time.Hour, func(wire.Rank) { probes++ }))
	require.Equal(t, 1, probes)
	d.Answered(1)
	require.False(t, d.Suspect(1))
}

func TestStarvedRankStillReachesAVerdict(t *testing.T) {
	d := NewDetector(0, 0, 2, deadAfter)
	d.Asked(0, 1)
	for now := time.Second; now <= deadAfter; now += time.Second {
		require.Equal(t, now == deadAfter, len(d.Expire(now, func(wire.Rank) {})) == 1)
	}
}

func TestExcusedRankIsNotWatched(t *testing.T) {
	g := newRing(2)
	g.dead = []wire.Rank{1}
	g.run(time.Second)
	g.detectors[0].Excuse(1)
	g.probes = 0
	g.run(2 * deadAfter)
	require.Zero(t, g.probes)
	require.Empty(t, g.lost[0])
}

func TestRankWhoseNeighboursHaveLeftIsStillWatched(t *testing.T) {
	g := newRing(30)
	for r := range wire.Rank(29) {
		g.dead = append(g.dead, r+1)
		if r+1 != 15 {
			g.detectors[0].Excuse(r + 1)
		}
	}
	g.run(2 * deadAfter)
	require.Equal(t, []wire.Rank{15}, g.lost[0])
}
