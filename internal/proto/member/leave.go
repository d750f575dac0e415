package member

import (
	"time"

	"github.com/braid-collectives/braid/wire"
)

const leaveTick = 50 * time.Millisecond

// A Leave is the wait in Close. A rank has all its own results by then, but others may still need those that it
// led, and all should hear that it has gone rather than find it dead.
type Leave struct {
	view           *View
	agreement      *Agreement
	checkAt, until time.Duration
	healthy        bool // the group was, when the wait began
	settled        int  // no rank below this is awaited
}

// NewLeave makes this rank start no more operations, and wait for the others: up to the limit, unless they still receive.
func NewLeave(now time.Duration, view *View, agreement *Agreement, limit time.Duration) *Leave {
	view.leaving = true
	return &Leave{view: view, agreement: agreement, checkAt: now, until: now + limit, healthy: !view.Broken()}
}

// Awaits reports whether this rank must still stay for another's sake.
func (l *Leave) Awaits(r wire.Rank) bool {
	v, s := l.view, l.view.Of(r)
	switch {
	case r == v.Self || s.Leaving || l.agreement.Decided() != nil:
		return false
	case v.Broken():
		return (!s.Broken || !s.SawLeaving) && !v.Detector.Suspect(r) && !v.blames(wire.Lost, r)
	}
	return !s.Broken && s.Completed < v.calls.Entered() || !s.SawLeaving && !v.Detector.Suspect(r)
}

// Deadline is when Over is next wanted, if no probe comes before.
func (l *Leave) Deadline() time.Duration { return l.checkAt }

// Over reports whether this rank may go.
func (l *Leave) Over(now time.Duration) bool {
	if now >= l.checkAt {
		l.checkAt = now + leaveTick
	}
	for l.settled < l.view.Size && !l.Awaits(wire.Rank(l.settled)) {
		l.settled++
	}
	return l.settled == l.view.Size || now >= l.until && len(l.view.Where(l.receives)) == 0
}

// receives reports whether a rank is alive and still taking in results. A window may take longer than the limit to
// cross a slow path. If they stop coming, that rank's own timeout ends the wait.
func (l *Leave) receives(r wire.Rank) bool {
	v, s := l.view, l.view.Of(r)
	return !v.Broken() && l.Awaits(r) && !s.Broken && !v.Detector.Suspect(r) && s.Completed < v.calls.Completed()
}

// Unaware lists the peers that are leaving too, and may still be waiting to hear of this rank.
func (l *Leave) Unaware() []wire.Rank {
	return l.view.Where(func(r wire.Rank) bool { return l.view.Of(r).Leaving && !l.view.Of(r).SawLeaving })
}

// Fault names the ranks of a healthy group that went silent before they confirmed all results, or is nil.
func (l *Leave) Fault() *wire.Fault {
	v := l.view
	unsure := v.Where(func(r wire.Rank) bool {
		s := v.Of(r)
		return v.Detector.Suspect(r) && !s.Leaving && !s.Broken && s.Completed < v.calls.Completed()
	})
	if !l.healthy || len(unsure) == 0 {
		return nil
	}
	return v.NewFault(wire.Lost, unsure...)
}
