package recovery

import (
	"time"

	"github.com/braid-collectives/braid/internal/proto/hop/rail"
	"github.com/braid-collectives/braid/internal/proto/packet"
)

// stalledAfter is the silence after which a neighbour counts as stalled.
const stalledAfter = 6 * rail.MaxBackoff

// A ProbeTimer expires when acknowledgements stop. The packet sent last is then repeated as a probe, each time on
// another QP: whichever copy is acknowledged, all that is still missing was sent before it. So a neighbour that is
// merely slow costs one packet.
type ProbeTimer struct {
	activeAt packet.Time   // of the latest transmission or progress
	timeouts int           // since the latest progress
	silence  time.Duration // their sum, which leaves out time that this process did not run
	probeDue bool
}

func (t *ProbeTimer) reset(now packet.Time) { *t = ProbeTimer{activeAt: now} }

// timeout doubles the first timeout for each in a row, up to rail.MaxBackoff.
func (t *ProbeTimer) timeout(first time.Duration) time.Duration {
	return max(first, min(first<<min(t.timeouts, 20), rail.MaxBackoff))
}

func (t *ProbeTimer) expire(now packet.Time, first time.Duration) {
	if timeout := t.timeout(first); now >= t.activeAt+timeout {
		*t = ProbeTimer{activeAt: now, timeouts: t.timeouts + 1, silence: t.silence + min(timeout, rail.MaxBackoff), probeDue: true}
	}
}

// TimedOut reports whether the timer has expired since anything was last acknowledged.
func (t *ProbeTimer) TimedOut() bool { return t.timeouts > 0 }

// Stalled reports whether that has gone on for about a second or more.
func (t *ProbeTimer) Stalled() bool { return t.silence >= stalledAfter }

// Due reports whether a probe is waiting to go.
func (t *ProbeTimer) Due() bool { return t.probeDue }

// Hasten makes the next probe due at once after a timeout, since there is a new path to try.
func (t *ProbeTimer) Hasten() { t.probeDue = t.probeDue || t.TimedOut() }
