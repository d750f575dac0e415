package stream

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestEachJobIsDoneOnceAndFollowedWhileNoneRuns(t *testing.T) {
	for _, cores := range []int{0, 1, 2, 4} {
		c := newCrew(cores)
		engage(c)
		for round := range 100 {
			var running atomic.Int32
			n := round % 9
			done, followed := make([]int, n), 0
			c.each(n, func(i int) {
				running.Add(1)
				done[i]++
				running.Add(-1)
			}, func(i int) {
				require.Equal(t, [3]int{followed, 1, 0}, [3]int{i, done[i], int(running.Load())})
				followed++
			})
			require.Equal(t, n, followed)
		}
		c.dismiss()
	}
}

func TestHelpersWorkAtOnceEvenAfterTheyHaveSlept(t *testing.T) {
	const cores = 3
	c := newCrew(cores)
	defer c.dismiss()
	engage(c)
	for range 3 {
		var begun sync.WaitGroup
		begun.Add(cores)
		c.each(cores, func(int) {
			begun.Done()
			begun.Wait() // for ever, unless each job has a goroutine
		}, func(int) {})
		time.Sleep(10 * standBy)
	}
}

func TestIdleCrewCallsNoHelper(t *testing.T) {
	c := newCrew(4)
	for range 10 {
		c.each(4, func(int) { time.Sleep(gaugePeriod / 16) }, func(int) {})
	}
	require.Nil(t, c.call)
}

// A machine gives a gauge the figures of a thread that has some work, and of helpers that find some cores free.
type machine struct {
	gauge
	now time.Time
}

// run returns the share of the time for which helpers were engaged.
func (m *machine) run(length time.Duration, own, spare float64) (share float64) {
	const step = gaugePeriod / 20
	for range length / step {
		helped := 0.0
		if m.engaged {
			helped = spare
			share += float64(step) / float64(length)
		}
		m.now = m.now.Add(step)
		m.count(m.now, time.Duration(own*float64(step)), time.Duration(helped*float64(step)))
	}
	return share
}

func TestGaugeEngagesOnlyWhileThatGainsACore(t *testing.T) {
	m := new(machine)
	require.Zero(t, m.run(time.Second, 0.4, 1))
	require.Greater(t, m.run(time.Second, 0.9, 0.8), 0.9)
	require.Less(t, m.run(time.Second, 0.1, 0.1), 0.1, "the work has ended")
	require.Greater(t, m.run(time.Second, 0.9, 0.8), 0.9, "which is no reason to rest")

	require.Less(t, m.run(time.Minute, 0.9, 0), 0.02, "no core is free")
	m.run(longestRest+time.Second, 0.9, 0.8)
	require.Greater(t, m.run(time.Second, 0.9, 0.8), 0.9, "one has come free")
	m.run(2*gaugePeriod, 0.9, 0)
	require.Greater(t, m.run(time.Second, 0.9, 0.8), 0.8, "the rests begin short again")
}

func TestGaugeIsNotFooledByTheClockOfAnotherThread(t *testing.T) {
	for _, jump := range []time.Duration{time.Hour, -time.Hour} {
		for own, engaged := range map[float64]bool{0.1: false, 0.95: true} {
			m := new(machine)
			m.count(m.now, jump, 0)
			m.run(gaugePeriod, own, 0)
			require.Equal(t, engaged, m.engaged)
		}
	}
}

func TestScreenPassesOnlyBusyPeriods(t *testing.T) {
	now := time.Unix(1, 0)
	s := screen{since: now}
	for _, share := range []time.Duration{1, 9, 9, 2} {
		s.count(now, now.Add(gaugePeriod*share/10))
		now = now.Add(gaugePeriod)
		s.count(now, now)
		require.Equal(t, share == 9, s.busy)
	}
}
