package collective

import (
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
)

const (
	// repairAfter is well past a switch's own timer, so that a late rank causes questions and no resends.
	repairAfter    = 300 * time.Millisecond
	maxRepairPause = time.Second
	// For hasteFor after a switch has changed, packets are likely to be missing, and are asked for sooner.
	hastyRepair = 20 * time.Millisecond
	hasteFor    = time.Second
	// rerouteTime lets both ends of a lost link send round it. Repairs would only spoil their sums, and
	// must cross the same broken network.
	rerouteTime = 60 * time.Millisecond
)

// A repairTimer says when to ask for missing results, and for those of which stripes. Its methods are told when the
// latest result came.
//
// Haste is only for the stripes that a change can have touched. For the others, a rank that is a little late would set
// off a window of repairs, which go directly and so may meet the same broken link.
type repairTimer struct {
	distance    time.Duration // the round trip to the farthest rank
	askedAt     packet.Time
	pause       time.Duration // after askedAt; it doubles while nothing comes
	hasteUntil  packet.Time
	notBefore   packet.Time
	exposed     uint64      // so many stripes had started when a link was lost
	changeUntil packet.Time // until then all are exposed, since others still follow an older roster
}

// after lengthens a pause by the time that a stripe takes, with a loss on its way.
func (t *repairTimer) after(pause time.Duration) time.Duration { return pause + 2*t.distance }

// linkLost asks soon for what is missing of the stripes that have started, since a switch may have gone with the link.
func (t *repairTimer) linkLost(now packet.Time, started uint64) {
	if now >= t.hasteUntil {
		t.notBefore = now + t.after(rerouteTime)
	}
	t.hasteUntil, t.pause = now+t.after(hasteFor), t.after(hastyRepair)
	t.exposed = started
}

// pathChanged is followed by asking at once.
func (t *repairTimer) pathChanged(now packet.Time) {
	t.hasteUntil, t.changeUntil = now+t.after(hasteFor), now+t.after(hasteFor)
	t.pause, t.notBefore = t.after(hastyRepair)/2, 0
}

func (t *repairTimer) firstPause(progressAt packet.Time) time.Duration {
	if progressAt < t.hasteUntil {
		return t.after(hastyRepair)
	}
	return t.after(repairAfter)
}

func (t *repairTimer) deadline(progressAt packet.Time) packet.Time {
	if progressAt >= t.askedAt {
		return max(t.notBefore, progressAt+t.firstPause(progressAt))
	}
	return max(t.notBefore, t.askedAt+t.pause)
}

// expire is followed by asking.
func (t *repairTimer) expire(progressAt packet.Time) {
	if progressAt >= t.askedAt {
		t.pause = t.firstPause(progressAt)
	}
}

// ask begins a round, and returns how many of the epoch's first stripes it is for.
func (t *repairTimer) ask(now, progressAt packet.Time) (stripes uint64) {
	t.askedAt, t.pause = now, min(2*t.pause, maxRepairPause)
	if now < t.hasteUntil { // each round may only find the next dead QP
		t.pause = min(t.pause, t.after(2*hastyRepair))
	}
	if now < t.changeUntil || now >= progressAt+t.after(repairAfter) {
		return ^uint64(0)
	}
	return t.exposed
}
