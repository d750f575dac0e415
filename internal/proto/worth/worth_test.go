package worth

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/wire"
)

func TestARingsBytes(t *testing.T) {
	p := Place{Size: 8, Sharing: 1}
	require.InDelta(t, 2*1400, p.ring(wire.AllReduce, 800, 800), 0)
	require.InDelta(t, 1400, p.ring(wire.AllGather, 800, 100), 0)
	require.InDelta(t, 1400, p.ring(wire.AllToAll, 800, 800), 0)
	require.InDelta(t, 2*700, p.ring(wire.Gather, 800, 100)+7*p.ring(wire.Gather, 0, 100), 0, "all ranks together")
	p.Sharing = 4
	require.InDelta(t, 2*1400, 4*p.ring(wire.AllReduce, 800, 800), 0, "it enters and leaves a host once")
	require.InDelta(t, 800, p.ring(wire.AllToAll, 800, 800), 0)
}

func TestTheRateIsOfThePresent(t *testing.T) {
	var m Meter
	now := time.Hour
	sum := func(n int, took time.Duration) {
		for range n {
			m.Start(now)
			now += took
			m.Complete(now, 1000, 0)
		}
	}
	sum(3, 100*time.Millisecond)
	require.InDelta(t, 10_000, m.Total(now, now).Rate, 1)
	sum(5, time.Second)
	require.InDelta(t, 1000, m.Total(now, now).Rate, 1)
	sum(2, 10*time.Second)
	require.InDelta(t, 100, m.Total(now+9*time.Second, now+9*time.Second).Rate, 1, "a long call is making progress")
	require.Zero(t, m.Total(now+3*time.Second, now).Rate)
	now += time.Hour
	sum(1, time.Second)
	require.InDelta(t, 1000, m.Total(now, now).Rate, 1)
}

func TestEachEpochCountsFromItsStart(t *testing.T) {
	var m Meter
	p := Place{Size: 2, Sharing: 1, Datagram: 1472}
	m.Begin(p, 10)
	m.Count(wire.AllReduce, 1448, 1448)
	m.Complete(0, 1448, 3000)
	m.Begin(p, 3100)
	m.Count(wire.AllReduce, 1448, 1448)
	m.Complete(0, 1448, 3100+1514)
	require.Equal(t, wire.Worth{Moved: 1514, Ring: 2 * 1514}, m.Epoch(0, 0))
	require.Equal(t, wire.Worth{Moved: 3100 + 1514, Ring: 4 * 1514}, m.Total(0, 0))
	require.InDelta(t, 0.5, Saving(m.Epoch(0, 0)), 0)
	require.Zero(t, Saving(wire.Worth{Moved: 1}))
}
