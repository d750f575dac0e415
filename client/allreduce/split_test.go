package allreduce_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/client/allreduce"
	"github.com/braid-collectives/braid/switchd/server"
)

// split returns the new groups by their ranks in the old one.
func (all groups) split(t *testing.T, colours, keys []int) groups {
	t.Helper()
	parts := make(groups, len(all))
	all.must(t, func(g *allreduce.Group) error {
		part, err := g.Split(t.Context(), colours[g.Rank()], keys[g.Rank()])
		parts[g.Rank()] = part
		if part != nil {
			t.Cleanup(func() { _ = part.Close() })
		}
		return err
	})
	return parts
}

func TestSplit(t *testing.T) {
	everyMeeting(t, 6, func(t *testing.T, j *job) {
		all := j.join()
		parts := all.split(t, []int{7, 0, 7, -1, 7, 900}, []int{5, 0, -3, 0, 5, 0})
		require.Nil(t, parts[3])
		parts = slices.Delete(parts, 3, 4)
		var places [][2]int
		for _, g := range parts {
			places = append(places, [2]int{g.Rank(), g.Size()})
		}
		require.Equal(t, [][2]int{{1, 3}, {0, 1}, {0, 3}, {2, 3}, {0, 1}}, places)
		slices.Concat(all, parts).sum(t, 20_000)
		require.Equal(t, make(groups, 6), all.split(t, slices.Repeat([]int{-1}, 6), make([]int, 6)))

		all.must(t, (*allreduce.Group).Close)
		groups{parts[2], parts[0], parts[3]}.split(t, []int{0, 1, 0}, make([]int, 3)).sum(t, 100)
	})
}

func TestPartsUseTheSwitchAndOutliveIt(t *testing.T) {
	t.Parallel()
	j := newJob(t, 6)
	s, all := j.through(server.Config{}), j.join()
	colours, keys := []int{0, 1, 0, 1, 0, 1}, make([]int, 6)
	parts := all.split(t, colours, keys)
	parts.awaitSwitches(t, 1)
	parts.sum(t, 100_000)
	require.Equal(t, 3, s.Stats().Jobs)

	require.NoError(t, s.Close())
	slices.Concat(parts, all.split(t, colours, keys)).sum(t, 10_000)
}

func TestPartsHaveTheirParentsSettings(t *testing.T) {
	t.Parallel()
	j := newJob(t, 4)
	j.KeyFile, j.Transport, j.Reproducible = keyFile(t, "a secret of sixteen bytes"), "tcp", true
	parts := j.join().split(t, []int{0, 1, 0, 1}, make([]int, 4))
	parts.sum(t, 10_000)
	require.ErrorContains(t, allreduce.Prod(t.Context(), parts[0], []float32{1}), "Reproducible")
}

func TestABrokenPartLeavesTheOthersAlone(t *testing.T) {
	t.Parallel()
	all := newJob(t, 4).join()
	parts := all.split(t, []int{0, 0, 1, 1}, make([]int, 4))
	parts[0].Abort(errors.New("out of memory"))
	require.ErrorContains(t, parts[1].Barrier(t.Context()), "out of memory")
	slices.Concat(all, parts[2:]).sum(t, 1000)
}

// A tripwire is a log that calls trip when its rank begins to join a part.
type tripwire struct {
	slog.Handler
	trip func()
}

func (w tripwire) WithAttrs(attrs []slog.Attr) slog.Handler {
	if attrs[0].Key == "colour" {
		w.trip()
	}
	return w
}

func TestARankThatGivesUpInSplitFailsAll(t *testing.T) {
	t.Parallel()
	j := newJob(t, 3)
	first, second := j.begin(0), j.begin(1)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	j.Logger = slog.New(tripwire{slog.DiscardHandler, cancel})
	errs := j.join(first, second).each(func(g *allreduce.Group) error {
		part, err := g.Split([]context.Context{t.Context(), t.Context(), ctx}[g.Rank()], g.Rank()%2, 0)
		if part != nil {
			return errors.New("it got a group")
		}
		return err
	})
	require.Equal(t, 2, as[*allreduce.AbortError](t, errs[0]).Rank)
	require.Equal(t, 2, as[*allreduce.AbortError](t, errs[1]).Rank)
	require.ErrorIs(t, errs[2], context.Canceled)
}
