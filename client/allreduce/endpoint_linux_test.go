package allreduce

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// bothRanks makes a group of two, and has it sum.
func bothRanks(t *testing.T, join func(rank int) (*Group, error)) (pair [2]*Group) {
	var all sync.WaitGroup
	for rank := range pair {
		all.Go(func() {
			g, err := join(rank)
			if assert.NoError(t, err) {
				pair[rank] = g
				t.Cleanup(func() { _ = g.Close() })
				assert.NoError(t, Sum(t.Context(), g, make([]int32, 1000)))
			}
		})
	}
	all.Wait()
	require.NotContains(t, pair, (*Group)(nil))
	return pair
}

func pairByTicket(t *testing.T, cfg Config) [2]*Group {
	tickets := make(chan []byte, 1)
	return bothRanks(t, func(rank int) (*Group, error) {
		cfg := cfg
		cfg.Rank, cfg.WorldSize = rank, 2
		return JoinWith(t.Context(), cfg, func(_ context.Context, own []byte) ([]byte, error) {
			if own == nil {
				return <-tickets, nil
			}
			tickets <- own
			return nil, nil
		})
	})
}

func pairByName(t *testing.T, cfg Config) [2]*Group {
	cfg.Job, cfg.WorldSize = fmt.Sprint("pair-", rand.Uint64()), 2
	return bothRanks(t, func(rank int) (*Group, error) {
		cfg := cfg
		cfg.Rank = rank
		return Join(t.Context(), cfg)
	})
}

func awaitHoldings(t *testing.T, most [3]int) {
	t.Helper()
	deadline := time.Now().Add(20 * time.Second)
	for now := holdings(t); now[0] > most[0] || now[1] > most[1] || now[2] > most[2]; now = holdings(t) {
		require.True(t, time.Now().Before(deadline), "descriptors, goroutines and mappings are %v, and should be at most %v", now, most)
		time.Sleep(10 * time.Millisecond)
	}
}

// It is not parallel, since it counts for the whole process.
func TestFurtherGroupsCostNoDescriptors(t *testing.T) {
	const further = 30
	split := func(t *testing.T, _ Config, first [2]*Group) [2]*Group {
		return bothRanks(t, func(rank int) (*Group, error) { return first[rank].Split(t.Context(), 0, 0) })
	}
	for name, test := range map[string]struct {
		transport string
		first     func(*testing.T, Config) [2]*Group
		next      func(*testing.T, Config, [2]*Group) [2]*Group // nil for first again
		each      [3]int                                        // holdings, of both ranks
	}{
		"Split":           {"^shm", pairByName, split, [3]int{}},
		"JoinWith":        {"^shm", pairByTicket, nil, [3]int{}},
		"Join":            {"^shm", pairByName, nil, [3]int{1, 4, 0}}, // rank 0's socket, at which replacements find the job
		"Split in memory": {"", pairByTicket, split, [3]int{1, 2, 2}},
	} {
		t.Run(name, func(t *testing.T) {
			cfg := Config{Transport: test.transport, Log: "error"}
			for _, g := range test.first(t, cfg) { // pays for what a process keeps for good, such as Go's poller
				require.NoError(t, g.Close())
			}
			before := holdings(t)
			all := [][2]*Group{test.first(t, cfg)}
			most := holdings(t)
			for range further {
				if test.next == nil {
					all = append(all, test.first(t, cfg))
				} else {
					all = append(all, test.next(t, cfg, all[0]))
				}
			}
			for i := range most {
				most[i] += further * test.each[i]
			}
			most[0] += 2 * 16 // source ports, which are opened as they are first used
			most[2] += 4      // rings, likewise
			awaitHoldings(t, most)

			for _, i := range rand.New(rand.NewPCG(1, 2)).Perm(len(all)) {
				bothRanks(t, func(rank int) (*Group, error) { return all[i][rank], nil })
				require.NoError(t, all[i][i%2].Close())
				require.NoError(t, all[i][1-i%2].Close())
			}
			awaitHoldings(t, before)
		})
	}
}

func TestOnlyLikeGroupsOfDifferentJobsShareAnEndpoint(t *testing.T) {
	t.Parallel()
	base := Config{SocketBuffer: 1<<20 + 1, Log: "error"} // no other test's
	first := pairByTicket(t, base)
	require.NotSame(t, first[0].process.lease.endpoint, first[1].process.lease.endpoint)
	for name, test := range map[string]struct {
		change func(*Config)
		shares bool
	}{
		"timeouts and logs": {func(c *Config) { c.Timeout, c.DeadAfter, c.Log, c.QPs = time.Hour, time.Minute, "warn", 2 }, true},
		"traffic class":     {func(c *Config) { c.TrafficClass = 32 }, false},
		"service level":     {func(c *Config) { c.ServiceLevel = 3 }, false},
		"transport":         {func(c *Config) { c.Transport = "tcp" }, false},
		"key":               {func(c *Config) { c.Insecure = true }, false},
		"fast path":         {func(c *Config) { c.Disable = "gso" }, false},
		"mux":               {func(c *Config) { c.Disable = "mux" }, false},
	} {
		cfg := base
		test.change(&cfg)
		for _, g := range pairByTicket(t, cfg) {
			e := g.process.lease.endpoint
			require.Equal(t, test.shares, e == first[0].process.lease.endpoint || e == first[1].process.lease.endpoint, name)
		}
	}
}
