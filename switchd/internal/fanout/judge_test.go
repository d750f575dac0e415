package fanout

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// trial runs one to its end, and reports a change of mind.
func trial(t *testing.T, j *judge, cost func(turn int, m method) (took time.Duration, bytes int)) (changed bool) {
	now := j.nextTrial
	for turn := range 2 * trialSamples {
		require.True(t, j.trying(now))
		require.False(t, changed)
		m := j.choose(now)
		took, bytes := cost(turn, m)
		changed = j.record(now, m, took, bytes)
	}
	require.False(t, j.trying(now+trialInterval-1))
	require.Equal(t, j.winner, j.choose(now))
	return changed
}

func TestTheJudgeFollowsTheCostsButNotATie(t *testing.T) {
	var j judge
	for _, step := range []struct {
		clone   time.Duration // against 100
		winner  method
		changed bool
	}{{95, singly, false}, {30, cloning, true}, {95, cloning, false}, {105, singly, true}, {300, singly, false}} {
		changed := trial(t, &j, func(_ int, m method) (time.Duration, int) { return [2]time.Duration{100, step.clone}[m], 1 })
		require.Equal(t, step.winner, j.winner, step)
		require.Equal(t, step.changed, changed, step)
	}
}

func TestTheJudgeIgnoresOutliers(t *testing.T) {
	var j judge
	trial(t, &j, func(turn int, m method) (time.Duration, int) {
		if m == cloning && turn%5 == 0 {
			return time.Second, 1
		}
		return [2]time.Duration{100, 50}[m], 1
	})
	require.Equal(t, cloning, j.winner)
}

func TestTheJudgeComparesCostsForEachByte(t *testing.T) {
	var j judge
	trial(t, &j, func(_ int, m method) (time.Duration, int) { return [2]time.Duration{100, 200}[m], [2]int{10, 80}[m] })
	require.Equal(t, cloning, j.winner)
}

func TestEachMethodMeetsBothHalvesOfAlternatingTraffic(t *testing.T) {
	var met [2][2]int
	trial(t, new(judge), func(turn int, m method) (time.Duration, int) {
		met[m][turn%2]++
		return 1, 1
	})
	require.InDelta(t, met[cloning][0], met[cloning][1], 1)
}
