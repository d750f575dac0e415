//go:build linux && !portable

package allreduce_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/client/allreduce"
)

// Rank 1 closes its only group with rank 2, and so forgets their rings, while rank 2 still has that group open.
func TestRingsAreReplacedWhenRanksMeetAgain(t *testing.T) {
	t.Parallel()
	j := newJob(t, 3)
	j.KeyFile = keyFile(t, "a secret of this test alone")
	meet := func() groups {
		j.Job += "+"
		var begun []func() (*allreduce.Group, error)
		for rank := range 3 {
			j.Transport = []string{"^shm", "shm,direct", "direct,shm"}[rank] // unlike, so that each rank keeps to its endpoint
			begun = append(begun, j.begin(rank))
		}
		all := j.join(begun...)
		require.Eventually(t, func() bool {
			all.sum(t, 200_000)
			return all[1].Stats().Shared > 100 && all[2].Stats().Shared > 100
		}, patience, tick)
		return all
	}
	first := meet()
	alone := first.split(t, []int{0, 1, 2}, make([]int, 3))
	require.NoError(t, first[1].Close())
	meet()
	require.Zero(t, alone[1].Stats().Shared)
}
