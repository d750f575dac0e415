package allreduce

import (
	"context"
	"errors"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// holdings counts the process's descriptors, goroutines and mappings of shared memory.
func holdings(t *testing.T) [3]int {
	descriptors, err := os.ReadDir("/proc/self/fd")
	require.NoError(t, err)
	mappings, err := os.ReadFile("/proc/self/maps")
	require.NoError(t, err)
	return [3]int{len(descriptors), runtime.NumGoroutine(), strings.Count(string(mappings), "memfd:")}
}

// byTicket has two ranks join, and returns once each has done its part and closed.
func byTicket(t *testing.T, part func(*Group)) {
	tickets := make(chan []byte, 1)
	meet := func(_ context.Context, own []byte) ([]byte, error) {
		if own != nil {
			tickets <- own
			return nil, nil
		}
		return <-tickets, nil
	}
	var all sync.WaitGroup
	for rank := range 2 {
		all.Go(func() {
			g, err := JoinWith(t.Context(), Config{Rank: rank, WorldSize: 2, Log: "error"}, meet)
			if assert.NoError(t, err) {
				assert.NoError(t, Sum(t.Context(), g, make([]int32, 100_000)))
				assert.NoError(t, g.Barrier(t.Context()))
				part(g)
				assert.NoError(t, g.Close())
			}
		})
	}
	all.Wait()
}

// It is not parallel, since it counts for the whole process.
func TestAGroupGivesEverythingBackHoweverItEnds(t *testing.T) {
	failToJoin := func(cfg Config, meet MeetFunc) {
		cfg.WorldSize, cfg.Job, cfg.Timeout, cfg.Log = 2, t.Name(), 10*time.Millisecond, "error"
		_, err := JoinWith(t.Context(), cfg, meet)
		require.Error(t, err)
	}
	for name, cycle := range map[string]func(){
		"nobody comes":   func() { failToJoin(Config{}, nil) },
		"no rank 0":      func() { failToJoin(Config{Rank: 1}, nil) },
		"no interface":   func() { failToJoin(Config{Interfaces: "=absent"}, nil) },
		"damaged ticket": func() { failToJoin(Config{Rank: 1}, func(context.Context, []byte) ([]byte, error) { return nil, nil }) },
		"unlike calls": func() {
			byTicket(t, func(g *Group) {
				err := Sum(t.Context(), g, make([]int32, 1+g.Rank()))
				assert.ErrorAs(t, err, new(*MismatchError))
				g.Abort(errors.New("enough"))
			})
		},
	} {
		cycle() // pays for what a process keeps for good, such as Go's poller
		before, deadline := holdings(t), time.Now().Add(20*time.Second)
		for range 3 {
			cycle()
		}
		for now := holdings(t); now[0] > before[0] || now[1] > before[1] || now[2] > before[2]; now = holdings(t) {
			require.True(t, time.Now().Before(deadline), "%s: %v has grown to %v", name, before, now)
			time.Sleep(10 * time.Millisecond)
		}
	}
}
