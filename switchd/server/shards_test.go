package server_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/client/allreduce"
	"github.com/braid-collectives/braid/client/allreduce/allreducetest"
	"github.com/braid-collectives/braid/switchd/server"
)

const ranks = 3

func join(t *testing.T, s *server.Server, cfg allreduce.Config) *allreducetest.Job {
	cfg.WorldSize, cfg.Switch, cfg.Transport = ranks, s.Addr().String(), "switch"
	return allreducetest.Join(t, cfg)
}

// sum is two windows long. A rank's bit is wrong if it was missed or counted twice.
func sum(ctx context.Context, g *allreduce.Group) error {
	values := slices.Repeat([]int32{1 << g.Rank()}, 1<<20)
	if err := allreduce.Sum(ctx, g, values); err != nil {
		return err
	}
	if i := slices.IndexFunc(values, func(v int32) bool { return v != 1<<ranks-1 }); i >= 0 {
		return fmt.Errorf("element %d is %b", i, values[i])
	}
	return nil
}

// spread sums until every shard has taken in partials.
func spread(t *testing.T, s *server.Server, job *allreducetest.Job) (status server.Status) {
	for start, idle := time.Now(), true; idle; {
		require.Less(t, time.Since(start), patience, "%+v", status.Shards)
		job.Run(sum)
		status, idle = s.Status(), false
		for _, shard := range status.Shards {
			idle = idle || shard.Partials == 0
		}
	}
	return status
}

func TestShardsAreOneSwitch(t *testing.T) {
	for _, disable := range []string{"", "ebpf"} {
		s := listen(t, server.Config{Shards: 3, Spread: true, Disable: disable, Memory: 1 << 20})
		job := join(t, s, allreduce.Config{})
		status := spread(t, s, job)
		require.Len(t, status.Shards, 3)
		require.Equal(t, status.Counters.Partials, status.Shards[0].Partials+status.Shards[1].Partials+status.Shards[2].Partials)
		require.Equal(t, status.Counters.Partials, status.Jobs[0].Partials)
		require.LessOrEqual(t, status.Slots.Peak, int64(1<<20))
		require.Equal(t, []int{1, ranks, 1}, []int{s.Stats().Jobs, s.Stats().Ranks, job.Groups[0].Stats().Switches})

		require.NoError(t, s.Close())
		job.Run(sum)
		require.Eventually(t, func() bool { return job.Groups[0].Stats().SwitchFailures == 1 }, patience, time.Millisecond)
	}
}

func TestJobReturnsToASwitchWithOtherShards(t *testing.T) {
	s := listen(t, server.Config{Shards: 2, Spread: true})
	job := join(t, s, allreduce.Config{})
	spread(t, s, job)
	for _, shards := range []int{3, 1} {
		require.NoError(t, s.Close())
		s = listen(t, server.Config{Listen: s.Addr().String(), Shards: shards, Spread: true})
		require.Len(t, spread(t, s, job).Shards, shards)
	}
}

func TestJobSpreadsWhenTheFirstShardIsBusy(t *testing.T) {
	s := listen(t, server.Config{Shards: 2})
	job := join(t, s, allreduce.Config{})
	for start := time.Now(); s.Status().Shards[1].Partials == 0; s.Crowd() {
		require.Less(t, time.Since(start), patience)
		job.Run(sum)
	}
}

func TestSmallOperationsKeepToOneShard(t *testing.T) {
	s := listen(t, server.Config{Shards: 2, Spread: true})
	job := join(t, s, allreduce.Config{})
	before := spread(t, s, job).Shards
	for range 20 {
		job.Run(func(ctx context.Context, g *allreduce.Group) error { return g.Barrier(ctx) })
	}
	after := s.Status().Shards
	require.Greater(t, after[0].Partials, before[0].Partials)
	require.Equal(t, before[1].Partials, after[1].Partials)
}

func TestShardsServeUnderAPolicyThatChanges(t *testing.T) {
	file := filepath.Join(t.TempDir(), "policy")
	require.NoError(t, os.WriteFile(file, []byte("version 1\nrate 2gbit\n"), 0o600))
	s := listen(t, server.Config{Shards: 3, Spread: true, QoSFile: file})
	job := join(t, s, allreduce.Config{})
	require.Len(t, spread(t, s, job).Shards, 3)
	require.NoError(t, os.WriteFile(file, []byte("version 1\n"), 0o600))
	require.NoError(t, s.ReloadQoS())
	job.Run(sum)
	require.Zero(t, job.Groups[0].Stats().SwitchFailures)
}
