package allreduce_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/client/allreduce"
)

func TestSpinReturnsWithoutALateRankAndLeavesTheOperationAlone(t *testing.T) {
	everyPath(t, 2, func(t *testing.T, j *job) {
		all := j.join()
		for _, count := range []int{1, 100_000} {
			early, late := telltale(0, count), telltale(1, count)
			first := allreduce.Start(t.Context(), all[0], allreduce.OpSum, early, early)
			first.Spin(time.Millisecond)
			select {
			case <-first.Done():
				require.FailNow(t, "it ended without rank 1")
			default:
			}
			second := allreduce.Start(t.Context(), all[1], allreduce.OpSum, late, late)
			second.Spin(time.Hour)
			first.Spin(time.Hour)
			require.NoError(t, allreduce.WaitAll(first, second))
			require.NoError(t, checkTelltale(early, 2))
			first.Spin(time.Hour)
		}
	})
}
