package lb

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	testWindow  = 32
	testLeaders = 8
)

// deal takes n long stripes, and counts those for each of the switches and, last, those that go directly.
func (s *Shares) deal(n, switches int) []int {
	counts := make([]int, switches+1)
	for i := range n {
		if s.Direct(i % testLeaders) {
			counts[switches]++
		} else {
			counts[s.Pick(switches)]++
		}
		s.Take(i%testLeaders, true)
	}
	return counts
}

func TestComplaintsMoveStripesAndAreForgotten(t *testing.T) {
	var s Shares
	require.InDeltaSlice(t, []int{100, 100, 100, 0}, s.deal(300, 3), 2)
	for range 1000 {
		s.Follow(2, testWindow)
	}
	counts := s.deal(3000, 3)
	require.InDelta(t, 100, counts[1], 90, "it is still tried")
	for range 10 * recoveryDivisor {
		s.Follow(0, testWindow)
	}
	require.InDeltaSlice(t, []int{100, 100, 100, 0}, s.deal(300, 3), 2)
}

func TestOccasionalSpillMovesNothing(t *testing.T) {
	var s Shares
	random := rand.New(rand.NewPCG(1, 2))
	for range 100_000 {
		s.Follow(0, testWindow)
		if random.IntN(100) == 0 {
			for range random.IntN(8) {
				s.Follow(Spill, testWindow)
			}
		}
		require.Zero(t, s.direct.share())
	}
}

// The switches carry a share of the stripes, and leaders tell of an overload two windows late.
func TestDirectShareSettlesAndFollowsAChange(t *testing.T) {
	var s Shares
	past := slices.Repeat([]float64{1}, 2*testWindow)
	for _, capacity := range []float64{0.2, 0.6, 0.02, 0.4} {
		for i := range 6000 {
			var advice Advice
			if past[0] > capacity {
				advice = Spill
			}
			s.Follow(advice, testWindow)
			switched := 1 - float64(s.direct.share())/whole
			past = append(past[1:], switched)
			if i > 4000 {
				require.InEpsilon(t, capacity, switched, 0.3)
			}
		}
	}
	for range 2000 {
		s.Follow(0, testWindow)
	}
	require.Zero(t, s.direct.share())
}

func TestEachLeaderHasItsPartOfTheDirectShare(t *testing.T) {
	s := Shares{direct: spilling{spilt: reserve + whole*3/8}}
	direct := make([]int, testLeaders)
	for round := 1; round <= 100; round++ {
		for leader := range direct {
			if s.Direct(leader) {
				direct[leader]++
			}
			s.Take(leader, true)
			require.InDelta(t, float64(round)*3/8, direct[leader], 1)
		}
	}
}

func TestPresumedShareOverloadsNoServer(t *testing.T) {
	for hosts := 2; hosts <= 1<<16; hosts *= 2 {
		for links := 1; links <= 2*MaxShares; links++ {
			var s Shares
			s.Presume(hosts, links)
			require.Equal(t, links < hosts, s.Spilling())
			f, n := 1-float64(s.direct.share())/whole, float64(hosts)
			require.Positive(t, f)
			if f > 2.0*leastSwitched/whole {
				require.LessOrEqual(t, n*f/float64(links), (1-f)*2*(n-1)/n+f, "%d hosts, %d links", hosts, links)
			}
		}
	}
}
