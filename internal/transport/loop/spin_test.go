package loop

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/packet"
)

// The event comes after the caller's last look, and does not come again.
func TestNothingIsLostAsASpinEnds(t *testing.T) {
	l, w, f := start(t)
	for round := 1; round <= 5; round++ {
		asked := 0
		l.Spin(func(packet.Time) { l.spinner = spinner{} }, func() bool {
			asked++
			if asked == 2 {
				f.left = 1
				l.set.WakeBy(l.now, l.now)
				time.Sleep(2 * time.Millisecond)
			}
			return asked >= 2
		})
		require.Eventually(t, func() (all bool) {
			l.Hold(func(packet.Time) { all = w.received == round })
			return all
		}, time.Minute, time.Millisecond)
	}
}

func TestADeadlineThatHoldSetsIsKeptFromTheNextDo(t *testing.T) {
	l, w, _ := start(t)
	l.Hold(func(now packet.Time) { w.due = now + time.Millisecond })
	l.Do(func(packet.Time) {})
	require.Zero(t, <-w.expired)
}
