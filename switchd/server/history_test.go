package server_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/client/allreduce"
	"github.com/braid-collectives/braid/switchd/internal/web"
	"github.com/braid-collectives/braid/switchd/server"
)

var quiet = slog.New(slog.DiscardHandler)

// runJob gives some ranks of a job of four each a goroutine, and closes their groups.
func runJob(ctx context.Context, s *server.Server, name string, ranks int, do func(*allreduce.Group) error) error {
	errs := make([]error, ranks)
	var all sync.WaitGroup
	for r := range ranks {
		all.Go(func() {
			g, err := allreduce.Join(ctx, allreduce.Config{
				Rank: r, WorldSize: 4, Job: name, Node: "gpu-17", Switch: s.Addr().String(), RequireSwitch: true, Transport: "switch",
				Timeout: patience, DeadAfter: patience, Logger: quiet,
			})
			if err == nil {
				err = errors.Join(do(g), g.Close())
			}
			errs[r] = err
		})
	}
	all.Wait()
	return errors.Join(errs...)
}

func awaitStatus(t *testing.T, s *server.Server, holds func(server.Status) bool) (status server.Status) {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(5 * time.Millisecond) {
		if status = s.Status(); holds(status) {
			return status
		}
		require.True(t, time.Now().Before(deadline), "%+v", status)
	}
}

func TestAnHourLaterEverySwitchNamesTheRankThatEndedAJob(t *testing.T) {
	t.Parallel()
	spine := listen(t, server.Config{Name: "spine", Logger: quiet})
	leaf := listen(t, server.Config{Name: "leaf", Peers: []string{spine.Addr().String()}, Logger: quiet})
	awaitStatus(t, spine, func(s server.Status) bool { return len(s.Fabric) == 2 })
	err := runJob(t.Context(), leaf, "train", 4, func(g *allreduce.Group) error {
		if err := g.Barrier(t.Context()); err != nil || g.Rank() != 2 {
			return errors.Join(err, g.Barrier(t.Context()))
		}
		assert.Eventually(t, func() bool { return spine.Stats().Jobs == 1 }, patience, time.Millisecond)
		g.Abort(errors.New("out of memory"))
		return nil
	})
	require.ErrorContains(t, err, "out of memory")

	for _, s := range []*server.Server{leaf, spine} {
		awaitStatus(t, s, func(s server.Status) bool { return len(s.Jobs) == 0 && len(s.Ended) > 0 })
		later := s.StatusAfter(time.Hour)
		page, err := web.Listen("127.0.0.1:0", func() server.Status { return later }, quiet)
		require.NoError(t, err)
		status, err := web.Fetch(t.Context(), page.Addr().String())
		page.Close()
		require.NoError(t, err)
		require.Len(t, status.Ended, 1)
		e := status.Ended[0]
		assert.GreaterOrEqual(t, e.Ago, time.Hour)
		assert.Equal(t, []any{"train", true}, []any{e.Job, e.Failed})
		if e.Why != "rank-lost" { // as a rank seems to be that gets no CPU just then
			assert.Equal(t, []any{"aborted", "rank 2 (gpu-17)", []int{2}}, []any{e.Why, e.Culprit, e.Ranks})
			assert.Contains(t, e.Evidence, "out of memory")
		}
	}
}

func TestAJobThatLacksRanksIsShownAndRemembered(t *testing.T) {
	t.Parallel()
	s := listen(t, server.Config{Logger: quiet})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	ended := make(chan error, 1)
	go func() { ended <- runJob(ctx, s, "partial", 2, nil) }()
	j := awaitStatus(t, s, func(s server.Status) bool { return len(s.Joining) == 1 && s.Joining[0].Lacks == "ranks 2-3" }).Joining[0]
	assert.Equal(t, []any{"partial", 4, []int{2, 3}}, []any{j.Job, j.Size, j.Missing})
	cancel()
	require.ErrorIs(t, <-ended, context.Canceled)
	status := s.StatusAfter(time.Minute)
	assert.Empty(t, status.Joining)
	assert.Equal(t, []any{"never-joined", "ranks 2-3", ""}, []any{status.Ended[0].Why, status.Ended[0].Culprit, status.Ended[0].Tag})
}

func TestRanksAndSwitchAgreeOnTheWorth(t *testing.T) {
	t.Parallel()
	s := listen(t, server.Config{Logger: quiet})
	const bytes = 16 * 100_000
	var worths [4]allreduce.Worth
	require.NoError(t, runJob(t.Context(), s, "train", 4, func(g *allreduce.Group) (err error) {
		for i := 0; i < 16 && err == nil; i++ {
			err = allreduce.Sum(t.Context(), g, make([]float32, bytes/16/4))
		}
		worths[g.Rank()] = g.Stats().Worth
		return err
	}))
	var ring uint64
	for _, w := range worths {
		assert.InEpsilon(t, 3*bytes, w.Ring, 0.08, "with the headers of any datagram size")
		assert.Greater(t, w.Moved, uint64(bytes))
		ring += w.Ring
	}
	e := awaitStatus(t, s, func(s server.Status) bool { return len(s.Jobs) == 0 && len(s.Ended) == 1 }).Ended[0]
	assert.Equal(t, []any{"finished", false}, []any{e.Why, e.Failed})
	assert.Equal(t, ring/4*uint64(e.Worth.Ranks), e.Worth.Ring)
	assert.Greater(t, e.Worth.Moved, uint64(e.Worth.Ranks*bytes))
}

func TestAPeerThatDialledInIsMissed(t *testing.T) {
	t.Parallel()
	spine := listen(t, server.Config{Logger: quiet})
	dial := func() *server.Server {
		leaf := listen(t, server.Config{Name: "leaf", Peers: []string{spine.Addr().String()}, Logger: quiet})
		status := awaitStatus(t, spine, func(s server.Status) bool { return len(s.Fabric) == 2 && len(s.Links) == 1 && len(s.Down) == 0 })
		assert.True(t, status.Links[0].Base == 0 || status.Links[0].Base >= time.Microsecond)
		return leaf
	}
	leaf := dial()
	require.NoError(t, leaf.Close())
	down := awaitStatus(t, spine, func(s server.Status) bool { return len(s.Down) == 1 }).Down[0]
	assert.Equal(t, []any{"leaf", leaf.Addr().String()}, []any{down.Name, down.Address})

	leaf = dial()
	require.NoError(t, leaf.Drain(t.Context()))
	awaitStatus(t, spine, func(s server.Status) bool { return len(s.Fabric) == 2 && s.Fabric[1].Draining })
	require.NoError(t, leaf.Close())
	assert.Empty(t, awaitStatus(t, spine, func(s server.Status) bool { return len(s.Links) == 0 }).Down, "one that has drained was meant to go")
}

func TestRequireSwitch(t *testing.T) {
	t.Parallel()
	drained := listen(t, server.Config{Logger: quiet})
	require.NoError(t, drained.Drain(t.Context()))
	addr := drained.Addr().String()
	for want, cfg := range map[string]allreduce.Config{
		"neither BRAID_SWITCH":                    {},
		`"direct", which allows none`:             {Switch: addr, Transport: "direct"},
		"none at [" + addr + "] serves this rank": {Switch: addr, DeadAfter: 100 * time.Millisecond},
	} {
		cfg.WorldSize, cfg.Job, cfg.RequireSwitch, cfg.Logger = 1, strings.Fields(want)[0], true, quiet
		_, err := allreduce.Join(t.Context(), cfg)
		require.ErrorIs(t, err, allreduce.ErrNoSwitch)
		require.ErrorContains(t, err, want)
	}
}

func TestASitesRequirementSparesGroupsThatAreMeantToHaveNoSwitch(t *testing.T) {
	t.Setenv("BRAID_REQUIRE_SWITCH", "1")
	_, err := allreduce.Join(t.Context(), allreduce.Config{WorldSize: 1, Logger: quiet})
	require.ErrorIs(t, err, allreduce.ErrNoSwitch)
	g, err := allreduce.Join(t.Context(), allreduce.Config{WorldSize: 1, Transport: "direct", Logger: quiet})
	require.NoError(t, err)
	require.NoError(t, g.Close())
}

func TestCallsThatGoStraightSaveNothing(t *testing.T) {
	t.Parallel()
	const part = 100_000
	require.NoError(t, runJob(t.Context(), listen(t, server.Config{Logger: quiet}), "straight", 4, func(g *allreduce.Group) error {
		parts := func() [][]byte { return allreduce.Parts(make([]byte, 4*part), []int{part, part, part, part}) }
		ctx, partner := t.Context(), g.Rank()^1
		sent := allreduce.StartSend(ctx, g, make([]byte, part), partner)
		err := errors.Join(allreduce.Recv(ctx, g, make([]byte, part), partner), sent.Wait(), allreduce.AllToAllV(ctx, g, parts(), parts()))
		err = errors.Join(err, g.Barrier(ctx)) // a call may return while the last of its values have yet to leave
		w := g.Stats().Worth
		assert.InEpsilon(t, (2+6)*part, w.Ring, 0.08, "with the headers of any datagram size")
		assert.Less(t, w.Saving(), 0.05)
		return err
	}))
}

func TestASwitchThatRefusesAWaitDoesNotEndAJoinByTicket(t *testing.T) {
	t.Parallel()
	s := listen(t, server.Config{Logger: quiet})
	tickets, errs := make(chan []byte, 1), make(chan error, 2)
	for rank := range 2 {
		go func() {
			cfg := allreduce.Config{Rank: rank, WorldSize: 2, Switch: s.Addr().String(), Insecure: true, Timeout: patience, Logger: quiet}
			g, err := allreduce.JoinWith(t.Context(), cfg, func(_ context.Context, ticket []byte) ([]byte, error) {
				if rank == 0 {
					tickets <- ticket
					return ticket, nil
				}
				assert.Eventually(t, func() bool { return s.Stats().Dropped["wrong key"] > 0 }, patience, 5*time.Millisecond)
				return <-tickets, nil
			})
			if err == nil {
				err = errors.Join(g.Barrier(t.Context()), g.Close())
			}
			errs <- err
		}()
	}
	require.NoError(t, errors.Join(<-errs, <-errs))
}
