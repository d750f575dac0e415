package steer

import (
	"encoding/binary"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func surveyOf(milliseconds []float64) (s Survey) {
	for _, ms := range milliseconds {
		s = append(s, time.Duration(ms*float64(time.Millisecond)))
	}
	return s
}

// vote is the setup's operation 1.
func vote(trips [][]float64, reach func(rank int) time.Duration) Sites {
	least := surveyOf(trips[0]).Ballot(reach(0))
	for r := range trips {
		ballot := surveyOf(trips[r]).Ballot(reach(r))
		for i := 0; i < len(least); i += 2 {
			binary.LittleEndian.PutUint16(least[i:], min(binary.LittleEndian.Uint16(least[i:]), binary.LittleEndian.Uint16(ballot[i:])))
		}
	}
	return least.Sites()
}

func noSwitch(int) time.Duration { return 0 }

var interleaved = [][]float64{{0, 50, .1, 50}, {50, 0, 50, .1}, {.1, 50, 0, 50}, {50, .1, 50, 0}}

func TestSitesLieBeforeTheWidestGap(t *testing.T) {
	for name, c := range map[string]struct {
		trips [][]float64
		want  []int // the lowest rank of each one's site
	}{
		"interleaved":             {interleaved, []int{0, 1, 0, 1}},
		"one room":                {[][]float64{{0, .02, 3}, {.02, 0, 3}, {3, 3, 0}}, nil},
		"a rank alone":            {[][]float64{{0, 9, 9}, {9, 0, .1}, {9, .1, 0}}, []int{0, 1, 1}},
		"slow sites":              {[][]float64{{0, 6, 200}, {6, 0, 200}, {200, 200, 0}}, []int{0, 0, 2}},
		"three sites":             {[][]float64{{0, .1, 20, 90}, {.1, 0, 20, 90}, {20, 20, 0, 90}, {90, 90, 90, 0}}, []int{0, 0, 2, 3}},
		"a rank that was busy":    {[][]float64{{0, .1, .1}, {30, 0, 30}, {.1, 30, 0}}, nil},
		"two that a third unites": {[][]float64{{0, 30, .1}, {30, 0, .1}, {.1, .1, 0}}, nil},
		"a far rank that was too": {[][]float64{{0, .1, 50, 900}, {.1, 0, 50, 900}, {50, 50, 0, .1}, {50, 50, .1, 0}}, []int{0, 0, 2, 2}},
	} {
		var lowest []int
		for _, site := range vote(c.trips, noSwitch) {
			require.False(t, site.LacksSwitch, name)
			lowest = append(lowest, int(site.Lowest))
		}
		require.Equal(t, c.want, lowest, name)
	}
}

func TestOnlyARankWithNearAndFarHostsAsksForAVote(t *testing.T) {
	require.True(t, surveyOf(interleaved[0]).Divides())
	for _, trips := range [][]float64{{0}, {0, .1, 3}, {0, 50, 51}, {0, 0, 50, 50}} {
		require.False(t, surveyOf(trips).Divides(), trips)
	}
}

func TestASiteHasASwitchIfOneOfItsRanksFindsThatNear(t *testing.T) {
	reach := []time.Duration{40 * time.Millisecond, 50 * time.Millisecond, time.Millisecond, endless}
	here, there := Site{Lowest: 0}, Site{Lowest: 1, LacksSwitch: true}
	require.Equal(t, Sites{here, there, here, there}, vote(interleaved, func(r int) time.Duration { return reach[r] }))
}

func FuzzBallot(f *testing.F) {
	f.Add([]byte{0, 0, 3, 0, 0, 0, 255, 255})
	f.Fuzz(func(t *testing.T, ballot []byte) {
		sites := Ballot(ballot).Sites()
		for r, site := range sites {
			require.LessOrEqual(t, int(site.Lowest), r)
			require.Equal(t, site, sites[site.Lowest])
		}
	})
}
