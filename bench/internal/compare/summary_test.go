package compare

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/bench/internal/option"
	"github.com/braid-collectives/braid/bench/internal/results"
)

func timed(name string, microseconds ...time.Duration) *contender {
	c := &contender{name: name}
	for _, n := range microseconds {
		c.series = append(c.series, series{times: []time.Duration{n * time.Microsecond}})
	}
	return c
}

func TestTheBetterPeerIsChosenAtEachSize(t *testing.T) {
	sizes := []option.Size{8, 16, 32}
	all := []*contender{timed(braid, 10, 40, 10), timed(braidDirect, 1, 1, 1), timed(gloo, 90, 20, 30), timed(mpiRing, 20, 80, 40)}
	worst := results.Lead{Size: 16, Time: 40, Peer: gloo, PeerTime: 20, Goodput: 0.5}
	assert.Equal(t, &results.Summary{Of: braid, Worst: worst, Sizes: []results.Lead{
		{Size: 8, Time: 10, Peer: mpiRing, PeerTime: 20, Goodput: 2}, worst, {Size: 32, Time: 10, Peer: gloo, PeerTime: 30, Goodput: 3},
	}}, summarise(sizes, all))
	assert.Equal(t, braidDirect, summarise(sizes, all[1:]).Of)
	assert.Nil(t, summarise(sizes, all[:2]))
	assert.Nil(t, summarise(sizes, all[2:]))
	all[0].failure = errors.New("wrong")
	assert.Nil(t, summarise(sizes, all), "no other form stands in for one that failed")
}

func TestExportHasNoFiguresOfWhatFailed(t *testing.T) {
	t.Setenv("BRAID_QPS", "3")
	t.Setenv("BRAID_KEY_FILE", "private")
	failed := timed(gloo, 1)
	failed.failure = errors.New("wrong")
	o := Options{Network: "star", Ranks: 4, Sizes: []option.Size{1000}, Batch: 7}
	got := o.export([]*contender{timed(braid, 8), failed})
	require.Len(t, got.Contenders, 2)
	assert.InDelta(t, 1000, got.Contenders[0].Sizes[0].Goodput, 1e-9)
	assert.Equal(t, 7, got.Contenders[0].Sizes[0].Batch)
	assert.Equal(t, results.Contender{Name: gloo, Peer: true, Failure: "wrong"}, got.Contenders[1])
	assert.Equal(t, "250mbit", got.Network.Rate)
	assert.Equal(t, "3", got.Method.Environment["BRAID_QPS"])
	assert.NotContains(t, got.Method.Environment, "BRAID_KEY_FILE")
}

func TestSmallSizesGetMoreIterations(t *testing.T) {
	for size, want := range map[option.Size]int{8: 50, 16 << 10: 10, 1 << 20: 4, 64 << 20: 3} {
		assert.Equal(t, want, schedule{batch: 100, iters: 3, mostIters: 50}.itersOf(size), size)
		assert.Equal(t, 3, schedule{batch: 100, iters: 3}.itersOf(size), size)
	}
}
