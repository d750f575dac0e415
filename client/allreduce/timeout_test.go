package allreduce_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/client/allreduce"
)

func TestShorterTimeoutEndsACallInFlight(t *testing.T) {
	everyPath(t, 2, func(t *testing.T, j *job) {
		j.Timeout = allreduce.NoTimeout
		g := j.join()[0]
		require.Equal(t, allreduce.NoTimeout, g.Timeout())
		barrier := g.StartBarrier(t.Context())
		require.NoError(t, g.SetTimeout(time.Millisecond))
		require.Equal(t, []int{1}, as[*allreduce.TimeoutError](t, barrier.Wait()).Ranks)
	})
}

func TestNoTimeoutOutlastsTheOldOne(t *testing.T) {
	everyPath(t, 2, func(t *testing.T, j *job) {
		all := j.join()
		require.NoError(t, all[0].SetTimeout(time.Millisecond))
		require.NoError(t, all[0].SetTimeout(allreduce.NoTimeout))
		barrier, received := all[0].StartBarrier(t.Context()), allreduce.StartRecv(t.Context(), all[0], []int8{0}, 1)
		time.Sleep(700 * time.Millisecond) // longer than the checks for lateness take
		require.NoError(t, allreduce.WaitAll(all[1].StartBarrier(t.Context()), allreduce.StartSend(t.Context(), all[1], []int8{1}, 0), barrier, received))
	})
}

func TestLaterGroupsInheritTheTimeout(t *testing.T) {
	t.Parallel()
	newJob(t, 2).join().must(t, func(g *allreduce.Group) error {
		require.ErrorContains(t, g.SetTimeout(0), "not positive")
		require.NoError(t, g.SetTimeout(time.Hour))
		part, err := g.Split(t.Context(), 0, 0)
		require.NoError(t, err)
		next, err := g.Shrink(t.Context())
		require.NoError(t, err)
		require.ErrorIs(t, g.SetTimeout(time.Second), allreduce.ErrClosed)
		require.Equal(t, []time.Duration{time.Hour, time.Hour}, []time.Duration{part.Timeout(), next.Timeout()})
		require.NoError(t, part.Close())
		return next.Close()
	})
}
