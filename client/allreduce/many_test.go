package allreduce_test

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/client/allreduce"
	"github.com/braid-collectives/braid/client/allreduce/allreducetest"
)

func (all groups) duplicate(t *testing.T) groups {
	t.Helper()
	return all.split(t, make([]int, len(all)), make([]int, len(all)))
}

func TestManyGroupsWorkAtOnceAndEndOneByOne(t *testing.T) {
	everyPath(t, 3, func(t *testing.T, j *job) {
		all := j.join()
		var parts []groups
		for range 8 {
			parts = append(parts, all.duplicate(t))
		}
		slices.Concat(parts...).sum(t, 100_000)

		all.must(t, (*allreduce.Group).Close)
		parts[0][1].Abort(errors.New("only this one"))
		require.ErrorContains(t, parts[0][2].Barrier(t.Context()), "only this one")
		require.NoError(t, parts[1][0].Close())
		parts[1] = parts[1][1:].regroup(t, (*allreduce.Group).Shrink)
		slices.Concat(parts[1:]...).sum(t, 1000)
	})
}

// Ranks that wait in one group must not keep those of the same program from entering another.
func TestGroupsMayBeCalledInAnyOrderFromGoroutines(t *testing.T) {
	everyPath(t, 2, func(t *testing.T, j *job) {
		a := j.join()
		b := a.duplicate(t)
		groups{a[0], b[1], b[0], a[1]}.must(t, func(g *allreduce.Group) (err error) {
			for i := 0; err == nil && i < 200; i++ {
				err = checkedSum(t.Context(), g, 1)
			}
			return err
		})
	})
}

func TestARanksGroupsNeedOnePort(t *testing.T) {
	t.Parallel()
	j := newJob(t, 1)
	port := netip.MustParseAddrPort(freePort(t, netip.MustParseAddr("127.0.0.1"))).Port()
	j.Ports = fmt.Sprint(port-1, "-", port) // the first is kept for a rendezvous
	all := j.join()
	for range 3 {
		all.duplicate(t).sum(t, 1)
	}
}

// Rank 1 asks in vain for a job that rank 0 has given up, at a port that stays open for the first group.
func TestAGroupThatHasGoneMovesNoOtherToTCP(t *testing.T) {
	t.Parallel()
	j := newJob(t, 2)
	j.KeyFile = keyFile(t, "a secret of this test alone")
	all := allreducetest.Join(t, j.Config).Groups
	var ticket []byte
	_, err := allreduce.JoinWith(t.Context(), j.Config, func(_ context.Context, own []byte) ([]byte, error) {
		ticket = own
		return nil, errors.New("it gives up")
	})
	require.Error(t, err)
	j.Rank, j.Timeout = 1, 1500*time.Millisecond
	_, err = allreduce.JoinWith(t.Context(), j.Config, func(context.Context, []byte) ([]byte, error) { return ticket, nil })
	require.ErrorAs(t, err, new(*allreduce.TimeoutError))
	require.NotContains(t, j.log.String(), "using the tcp transport")
	groups(all).sum(t, 1000)
}
