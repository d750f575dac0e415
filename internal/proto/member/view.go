// Package member decides who is in a group: which ranks are alive, why the group is broken, who goes on to the next
// epoch, and when a rank may leave. It learns all from probes, and sends nothing itself.
package member

import (
	"slices"
	"time"

	"github.com/braid-collectives/braid/wire"
)

// Calls is how far this rank has come in its collectives.
type Calls interface {
	Entered() wire.Operation
	Completed() wire.Operation
	Len() int // in flight
	ProgressAt() time.Duration
}

// A View is what one rank knows of how all stand, itself included. It only ever moves forward.
type View struct {
	Self     wire.Rank
	Size     int
	Others   wire.RankSet
	Detector *Detector

	calls               Calls
	peers               []wire.Status // by rank: the furthest that each has reported
	fault               *wire.Fault   // nil until the group is broken
	regrouping, leaving bool
}

// NewView returns the View of a rank as an epoch begins.
func NewView(now time.Duration, self wire.Rank, size int, deadAfter time.Duration, calls Calls) *View {
	v := &View{
		Self: self, Size: size, Others: wire.Everyone(size), Detector: NewDetector(now, self, size, deadAfter),
		calls: calls, peers: make([]wire.Status, size),
	}
	v.Others.Remove(new(wire.Only(self)))
	return v
}

// Of returns the status of another rank.
func (v *View) Of(r wire.Rank) wire.Status { return v.peers[r] }

// StatusFor returns what a probe tells another rank of this one.
func (v *View) StatusFor(r wire.Rank) wire.Status {
	return wire.Status{
		Entered: v.calls.Entered(), Completed: v.calls.Completed(), Broken: v.Broken(), Regrouping: v.regrouping, Leaving: v.leaving,
		SawLeaving: v.peers[r].Leaving, Alarm: v.Detector.Raised(),
	}
}

// Learn takes in what a probe tells, though a later one may have overtaken it. It reports whether that is the news
// that the rank will enter no more operations.
func (v *View) Learn(now time.Duration, r wire.Rank, told wire.Status) (stopped bool) {
	s := v.peers[r]
	v.peers[r] = wire.Status{
		Entered: max(s.Entered, told.Entered), Completed: max(s.Completed, told.Completed),
		Broken: s.Broken || told.Broken, Regrouping: s.Regrouping || told.Regrouping,
		Leaving: s.Leaving || told.Leaving, SawLeaving: s.SawLeaving || told.SawLeaving,
	}
	if told.Alarm {
		v.Detector.Alarm(now)
	}
	return told.Regrouping && !s.Regrouping || told.Leaving && !s.Leaving
}

// Break makes a fault the group's, and reports whether it is the first. Only that one stands, and spreads in probes.
func (v *View) Break(fault *wire.Fault) bool {
	first := fault != nil && v.fault == nil
	if first {
		v.fault = fault
	}
	return first
}

// Fault is why the group is broken, or nil.
func (v *View) Fault() *wire.Fault { return v.fault }

// Broken reports whether there is a Fault.
func (v *View) Broken() bool { return v.fault != nil }

// Stopped reports whether this rank is regrouping or leaving, and so starts no more operations.
func (v *View) Stopped() bool { return v.regrouping || v.leaving }

// NewFault returns a fault that this rank has found, in its oldest operation.
func (v *View) NewFault(cause wire.Cause, ranks ...wire.Rank) *wire.Fault {
	return &wire.Fault{Cause: cause, Origin: v.Self, Operation: v.calls.Completed(), Ranks: ranks}
}

// Where lists the other ranks for which ok holds.
func (v *View) Where(ok func(wire.Rank) bool) (ranks []wire.Rank) {
	for r := range v.Others.All() {
		if ok(r) {
			ranks = append(ranks, r)
		}
	}
	return ranks
}

// Suspects lists the ranks that do not answer.
func (v *View) Suspects() []wire.Rank { return v.Where(v.Detector.Suspect) }

// Has reports whether an ascending list names only ranks of the group.
func (v *View) Has(ranks []wire.Rank) bool {
	return len(ranks) == 0 || int(ranks[len(ranks)-1]) < v.Size
}

// Plausible reports whether a peer's fault names only ranks of the group.
func (v *View) Plausible(f *wire.Fault) bool {
	return int(f.Origin) < v.Size && v.Has(f.Ranks) && !slices.ContainsFunc(f.Calls, func(c wire.Call) bool { return !v.Has(c.Ranks) })
}

// Uninformed reports whether a rank has yet to follow this one into regrouping or, failing that, to hear of the fault.
func (v *View) Uninformed(r wire.Rank) bool {
	return v.regrouping && !v.peers[r].Regrouping || v.Broken() && !v.peers[r].Broken
}

// blames reports whether the group's fault is of the given cause, and names a rank.
func (v *View) blames(cause wire.Cause, r wire.Rank) bool {
	return v.fault != nil && v.fault.Cause == cause && slices.Contains(v.fault.Ranks, r)
}
