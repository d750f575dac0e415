package member

import (
	"time"

	"github.com/braid-collectives/braid/wire"
)

const (
	// askFor is how long ranks have to say where they are, when an operation has timed out.
	askFor  = 500 * time.Millisecond
	askTick = 20 * time.Millisecond
)

// A Timeout finds out who is late, once the oldest operation has made no progress for long. It has every rank
// probed, and then names those that have not entered that operation.
type Timeout struct {
	view  *View
	limit time.Duration

	answered       []bool // by rank, since it began asking; nil while it is not
	checkAt, until time.Duration
}

// NewTimeout returns a Timeout that waits for late ranks up to the limit.
func NewTimeout(view *View, limit time.Duration) *Timeout { return &Timeout{view: view, limit: limit} }

// SetLimit replaces the limit, for the operations in flight too.
func (t *Timeout) SetLimit(limit time.Duration) { t.limit = limit }

// Answered notes a rank's answer to a probe.
func (t *Timeout) Answered(r wire.Rank) {
	if t.answered != nil {
		t.answered[r] = true
	}
}

// Awaits reports whether a rank is to be probed.
func (t *Timeout) Awaits(r wire.Rank) bool { return t.answered != nil && !t.answered[r] }

// Deadline is when Expire is next wanted.
func (t *Timeout) Deadline() time.Duration {
	switch {
	case t.view.Broken():
		return never
	case t.answered != nil:
		return t.checkAt
	case t.view.calls.Len() > 0:
		return t.view.calls.ProgressAt() + t.limit
	}
	return never
}

// Expire reports that it has begun to ask, or returns the fault that is to break the group, or neither.
func (t *Timeout) Expire(now time.Duration) (began bool, fault *wire.Fault) {
	v := t.view
	if v.calls.Len() == 0 || now < v.calls.ProgressAt()+t.limit {
		t.answered = nil
		return false, nil
	}
	if now < t.checkAt {
		return false, nil
	}
	t.checkAt = now + askTick
	if t.answered == nil {
		t.answered, t.until = make([]bool, v.Size), now+askFor
		return true, nil
	}
	late := v.Where(func(r wire.Rank) bool { return v.Of(r).Entered <= v.calls.Completed() })
	over, allAnswered := now >= t.until, len(v.Where(t.Awaits)) == 0
	// With nobody late and somebody silent, the Detector has the last word.
	if len(late) > 0 && (over || allAnswered) || over && allAnswered {
		return false, v.NewFault(wire.Late, late...)
	}
	return false, nil
}
