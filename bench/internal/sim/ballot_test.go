//go:build system

package sim

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Every rank probes every other before it votes, so this is slow.
func TestSitesOfAJobWhoseBallotTakesSeveralStripes(t *testing.T) {
	const ranks = 520
	s := calm(ranks)
	s.Operations, s.OnlyAllReduce = 1, true
	s.Switches, s.Memory, s.Geometry.Datagram, s.Weather.Reorder = 1, 1<<20, 256, 0.3
	s.Sites = &Sites{Distance: 5 * time.Millisecond, Switches: []int{0}, Processes: make([]int, ranks)}
	s.Sites.Processes[ranks-2], s.Sites.Processes[ranks-1] = 1, 1
	counts, err := Run(s, nil)
	require.NoError(t, err)
	require.Equal(t, ranks, counts["result checked"])
	require.Equal(t, ranks, counts[sitesFound])
}
