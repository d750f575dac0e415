package congestion

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func fixedLoads(loads ...time.Duration) func(int) time.Duration {
	return func(path int) time.Duration { return loads[path] }
}

func TestDefaultPathIsKeptUntilItIsWellBehind(t *testing.T) {
	for _, test := range []struct {
		loads []time.Duration
		want  int
	}{
		{[]time.Duration{MaxTarget, 0, 0}, 0},
		{[]time.Duration{2 * MaxTarget, ms, 0}, 2},
		{[]time.Duration{9 * MaxTarget, 8 * MaxTarget, 8 * MaxTarget}, 0},
		{[]time.Duration{Unusable, Unusable, time.Second}, 2},
	} {
		c := NewChoice(3, MaxTarget)
		path, ok := c.Choose(0, 0, fixedLoads(test.loads...))
		require.True(t, ok)
		require.Equal(t, test.want, path, test.loads)
	}
	c := NewChoice(2, MaxTarget)
	_, ok := c.Choose(0, 0, fixedLoads(Unusable, Unusable))
	require.False(t, ok)
}

// Stripes of 44 packets take four paths in turn, at 15 packets a millisecond, and a path's load is its queue.
func TestSlowPathIsLeftWithoutSwingingAndTakenBack(t *testing.T) {
	const gap = ms / 15
	c, now := NewChoice(4, MaxTarget), time.Duration(0)
	costs, freeAt := []time.Duration{20 * gap, gap, gap, gap}, make([]time.Duration, 4)
	play := func(d time.Duration) (returns, diverted, runs int) {
		left, last := false, 0
		for i := range int(d / gap) {
			now += gap
			def := i / 44 % 4
			path, _ := c.Choose(now, def, func(path int) time.Duration { return max(0, freeAt[path]-now) })
			freeAt[path] = max(freeAt[path], now) + costs[path]
			if def == 0 && left && path == 0 {
				returns++
			}
			if def == 0 {
				left = path != 0
			}
			if path != def {
				require.Zero(t, def, "a healthy path was left")
				diverted++
			}
			if path != last {
				runs, last = runs+1, path
			}
		}
		return returns, diverted, runs
	}
	play(2 * time.Second)
	returns, _, runs := play(10 * time.Second)
	require.InDelta(t, 2, float64(returns)*(lastShun*MaxTarget).Seconds()/10, 1, "of its 44 stripes in each shunning, few try it")
	require.Greater(t, int(10*time.Second/gap)/runs, 30, "packets leave in runs")
	costs[0] = gap
	play(time.Second)
	_, diverted, _ := play(time.Second)
	require.Zero(t, diverted)
}

func TestFlushTimerLearnsTheSpreadWithinBounds(t *testing.T) {
	f := NewFlushTimer(MaxTarget)
	observe := func(spreads ...time.Duration) time.Duration {
		for i := range 2000 {
			f.Observe(spreads[i%len(spreads)])
		}
		return f.Wait()
	}
	require.Equal(t, MaxTarget/4, observe(0))
	require.InDelta(t, 4*ms, observe(4*ms), float64(ms/10))
	require.InDelta(t, 8*ms, observe(3*ms, 5*ms), float64(ms/10))
	f.Observe(time.Hour)
	require.Less(t, f.Wait(), 9*ms, "one late rank")
	require.Equal(t, 2*MaxTarget, observe(time.Second))
}

func TestEchoTellsQueueingWhileItIsFresh(t *testing.T) {
	var e Echo
	require.Zero(t, e.Delay(0))
	e.Observe(0, 5*ms, 75*ms)
	require.Zero(t, e.Delay(0), "distance is no load")
	e.Observe(ms, 25*ms, 75*ms)
	require.InDelta(t, 20*ms, e.Delay(75*ms), float64(ms/10))
	require.Zero(t, e.Delay(76*ms))
	for i := range time.Duration(30_000) {
		e.Observe(i*25*ms, 25*ms, 75*ms)
	}
	require.Less(t, e.Delay(30_000*25*ms), ms, "a longer path is learnt")
}

func TestPacerSpreadsAWindow(t *testing.T) {
	p, now := Pacer{Slack: ms}, time.Second
	for range 10 {
		now = max(now, p.ReadyAt())
		p.Sent(now, 40, 400, 10*ms)
	}
	require.Equal(t, time.Second+10*ms-p.Slack, p.ReadyAt())
}
