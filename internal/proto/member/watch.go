package member

import (
	"math"
	"slices"
	"time"

	"github.com/braid-collectives/braid/wire"
)

const (
	never time.Duration = math.MaxInt64
	// deferFor is how long operations from before a fault may take to complete, where they still can.
	deferFor    = time.Second
	noOperation = ^wire.Operation(0)
)

// A Watch decides when a fault is to break the group. Its methods return that fault, or nil to go on.
type Watch struct {
	view       *View
	deferred   *wire.Fault
	deferUntil time.Duration
	deserted   wire.Operation // the first that some rank, which has stopped in good order, never entered
}

// NewWatch returns the Watch of a View.
func NewWatch(view *View) *Watch { return &Watch{view: view, deserted: noOperation} }

// Found takes in a fault. Where no rank is lost, this one first completes the operations from before it: their
// results exist, so they succeed everywhere, and all ranks fail in the same call.
func (w *Watch) Found(now time.Duration, f *wire.Fault) *wire.Fault {
	calls := w.view.calls
	if f.Cause == wire.Lost || calls.Len() == 0 || calls.Completed() >= f.Operation {
		return f
	}
	if w.deferred == nil {
		w.deferred, w.deferUntil = f, now+deferFor
	}
	return nil
}

// Heard takes in a peer's fault. A rank that is cut off accuses everyone else, and may still be heard, so an
// accusation that this rank cannot confirm counts only from an accuser in good standing.
func (w *Watch) Heard(now time.Duration, f *wire.Fault) *wire.Fault {
	v, d := w.view, w.view.Detector
	confirmed := !slices.ContainsFunc(f.Ranks, func(r wire.Rank) bool { return !d.Suspect(r) })
	switch {
	case f.Cause != wire.Lost || confirmed:
		return w.Found(now, f)
	case d.Suspect(f.Origin):
		return nil
	case 2*len(f.Ranks) > v.Size, d.Shaky(f.Origin) && 2*len(v.Where(d.Shaky)) < v.Size:
		return v.NewFault(wire.Lost, f.Origin)
	}
	return f
}

// Stopped notes that a peer will enter no more operations.
func (w *Watch) Stopped(r wire.Rank) {
	if s := w.view.Of(r); !s.Broken {
		w.deserted = min(w.deserted, s.Entered)
	}
}

// Calm reports whether no member seems to be going.
func (w *Watch) Calm() bool { return w.deserted == noOperation && len(w.view.Suspects()) == 0 }

// Check is due whenever an operation starts or completes, or a peer stops, and at the Deadline.
func (w *Watch) Check(now time.Duration) *wire.Fault {
	v := w.view
	completed := v.calls.Completed()
	if f := w.deferred; f != nil && (now >= w.deferUntil || completed >= f.Operation) {
		return f
	}
	if completed < w.deserted || v.calls.Len() == 0 {
		return nil
	}
	left := v.Where(func(r wire.Rank) bool { return v.Of(r).Leaving && v.Of(r).Entered <= completed })
	if len(left) > 0 {
		return v.NewFault(wire.Left, left...)
	}
	return v.NewFault(wire.Regrouped, v.Where(func(r wire.Rank) bool { return v.Of(r).Regrouping && v.Of(r).Entered <= completed })...)
}

// Alone returns the fault of waiting for any rank when all the others have stopped in good order, and otherwise nil.
func (w *Watch) Alone() *wire.Fault {
	v := w.view
	for r := range v.Others.All() {
		if s := v.Of(r); s.Broken || !s.Leaving && !s.Regrouping {
			return nil
		}
	}
	if regrouping := v.Where(func(r wire.Rank) bool { return !v.Of(r).Leaving }); len(regrouping) > 0 {
		return v.NewFault(wire.Regrouped, regrouping...)
	}
	if v.Size == 1 {
		return nil
	}
	return v.NewFault(wire.Left, slices.Collect(v.Others.All())...)
}

// Deadline is when Check is next wanted.
func (w *Watch) Deadline() time.Duration {
	if w.deferred == nil || w.view.Broken() {
		return never
	}
	return w.deferUntil
}

// Focus comes before each Tick. It stops watching the ranks that have left in good order, and watches those whose
// hop has stalled: the path from here may be cut, which their neighbours cannot see.
func (w *Watch) Focus(now time.Duration, stalled func(wire.Rank) bool) {
	v := w.view
	for r := range v.Others.All() {
		if s := v.Of(r); s.Leaving && (v.Broken() || !s.Broken && v.calls.Completed() >= s.Entered) {
			v.Detector.Excuse(r)
		} else if stalled(r) {
			v.Detector.Asked(now, r)
		}
	}
}

// Frozen is for how long this process has just not run, if that was long. Such time is nobody's lateness.
func (w *Watch) Frozen(now time.Duration) time.Duration {
	if late := now - w.view.Detector.Deadline(); late > time.Second {
		return late
	}
	return 0
}

// Tick runs the Detector, which calls probe for each rank that is due one.
func (w *Watch) Tick(now time.Duration, probe func(wire.Rank)) *wire.Fault {
	v := w.view
	lost := v.Detector.Expire(now, probe)
	if len(lost) == 0 {
		return nil
	}
	// If it is this rank that is cut off, naming all whom it has lost touch with lets the others see so.
	if suspects := v.Suspects(); 2*len(suspects) > v.Size {
		lost = suspects
	}
	return v.NewFault(wire.Lost, lost...)
}
