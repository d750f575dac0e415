//go:build !portable

package shm

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func sitsOut(b *backoff) (waits int) {
	for !b.worthTrying() {
		waits++
	}
	return waits
}

func TestPollingInVainBacksOff(t *testing.T) {
	var b backoff
	for _, want := range []int{0, 1, 3, 7, 15, 31, 63, 127, 255, maxRest, maxRest} {
		b.failed(false)
		b.slept(2 * pollLimit)
		require.Equal(t, want, sitsOut(&b))
	}
	b.paid()
	b.failed(false)
	require.Zero(t, sitsOut(&b))
}

func TestAShortSleepEndsTheRestUnlessTheCoreWasLost(t *testing.T) {
	for displaced, want := range map[bool]int{false: 0, true: 7} {
		b := backoff{rest: 7}
		b.failed(displaced)
		b.slept(pollLimit / 10)
		require.Equal(t, want, sitsOut(&b))
	}
}

func TestOnlyARankThatIsAwaitedOnThisCoreIsHeldUp(t *testing.T) {
	g := newGroup(t, 3)
	e := g.ranks[0]
	e.steps = 1
	e.posted()[0].step.Store(1)
	require.False(t, e.holdsUp(), "no core is known")
	for r, core := range []int{4, 4, 5} {
		g.ranks[r].publish(core)
	}
	require.True(t, e.holdsUp())
	e.posted()[1].step.Store(1)
	require.False(t, e.holdsUp())
}
