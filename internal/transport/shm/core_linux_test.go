//go:build !portable

package shm

import (
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// placed is rank 0's placement among ranks on the given cores.
func placed(cores ...int) *placement {
	p := new(placement)
	for _, core := range cores {
		m := new(member)
		m.core.Store(int32(core))
		p.ranks = append(p.ranks, m)
	}
	return p
}

func setOf(cores ...int) *unix.CPUSet {
	var set unix.CPUSet
	for _, core := range cores {
		set.Set(core)
	}
	return &set
}

func TestEmptierCore(t *testing.T) {
	for name, c := range map[string]struct {
		ranks, allowed []int
		want           int
	}{
		"two on one":               {[]int{0, 0}, []int{0, 1}, 1},
		"the next by number":       {[]int{5, 5}, []int{0, 5, 7, 9}, 7},
		"round to the first":       {[]int{9, 9}, []int{2, 5, 9}, 2},
		"the emptiest":             {[]int{0, 0, 0, 1}, []int{0, 1, 2}, 2},
		"three and one":            {[]int{1, 1, 1, 0}, []int{0, 1}, 0},
		"two and one":              {[]int{0, 0, 1}, []int{0, 1}, noCore},
		"bound":                    {[]int{3, 3}, []int{3}, noCore},
		"its own core is unknown":  {[]int{noCore, noCore}, []int{0, 1}, noCore},
		"beyond what a set holds":  {[]int{1 << 20, 1 << 20}, []int{0, 1}, noCore},
		"others' cores are absurd": {[]int{0, 0, -7, 1 << 20}, []int{0, 1}, 1},
	} {
		require.Equal(t, c.want, placed(c.ranks...).emptier(setOf(c.allowed...)), name)
	}
}

func affinity(t *testing.T) (set unix.CPUSet) {
	require.NoError(t, unix.SchedGetaffinity(0, &set))
	return set
}

// coresForTest locks the test to a thread, which ends with it, and returns the cores that it may use.
func coresForTest(t *testing.T) (cores []int) {
	runtime.LockOSThread()
	all := affinity(t)
	for core := 0; len(cores) < all.Count(); core++ {
		if all.IsSet(core) {
			cores = append(cores, core)
		}
	}
	if len(cores) < 2 {
		t.Skip("it takes two cores")
	}
	return cores
}

func TestAVisitMovesTheThreadAndLeavesItsAffinity(t *testing.T) {
	cores := coresForTest(t)
	for _, allowed := range [][]int{cores, cores[:2], cores[1:2]} {
		set := setOf(allowed...)
		require.NoError(t, unix.SchedSetaffinity(0, set))
		for _, core := range allowed {
			arrived := false
			for try := 0; try < 1000 && !arrived; try++ { // the scheduler may move it on at once
				visit(core, set)
				arrived = currentCore() == core
				require.Equal(t, *set, affinity(t))
			}
			require.True(t, arrived, "at core %d", core)
		}
	}
}

func TestABoundRankStays(t *testing.T) {
	core := coresForTest(t)[1]
	require.NoError(t, unix.SchedSetaffinity(0, setOf(core)))
	p := placed(noCore, core, core+1)
	require.Equal(t, 1, p.locate())
	p.spread(clock(), 1)
	require.Equal(t, core, p.coreOf(0))
	require.Equal(t, *setOf(core), affinity(t))
	require.Equal(t, 3, p.fair, "so it does not look again soon")
}

func TestMovesAreRationed(t *testing.T) {
	cores := coresForTest(t)
	p, attempts := placed(cores[0], cores[0]), 0
	for began := clock(); clock() < began+50*time.Millisecond; {
		before := p.moveAt
		p.publish(cores[0])
		p.spread(clock(), 1)
		if p.moveAt != before {
			attempts++
		}
		require.LessOrEqual(t, attempts, 1+int((clock()-began+moveBurst)/(moveShare*leastMove)))
	}
	require.Positive(t, attempts)
}

func TestAWaitingRankLeavesASharedCoreUnlessItIsToStay(t *testing.T) {
	cores, before := coresForTest(t), affinity(t)
	for _, stay := range []bool{false, true} {
		g := newGroup(t, 2, func(cfg *Config) { cfg.Stay = stay })
		e, looked := g.ranks[0], false
		e.steps = 1 // which rank 1 never posts
		for try := 0; try < 20 && !looked; try++ {
			g.ranks[1].publish(cores[0])
			visit(cores[0], &before)
			e.backoff = backoff{}
			require.False(t, e.poll())
			looked = e.fair > 0
		}
		require.Equal(t, !stay, looked)
		require.Equal(t, before, affinity(t))
	}
}
