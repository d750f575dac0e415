package member

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/braid-collectives/braid/internal/text/ranklist"
	"github.com/braid-collectives/braid/wire"
)

const regroupStep = 25 * time.Millisecond

// ErrNoMajority is for the side of a job that may not go on.
var ErrNoMajority = errors.New("too few ranks are left to go on")

// A Regroup is one rank's wait for the next epoch. The lowest rank that is not out proposes, once all such ranks
// are waiting too. Ranks may differ on who is out; the Agreement makes that safe.
type Regroup struct {
	RegroupConfig
	view          *View
	since, stepAt time.Duration
}

// RegroupConfig is what a Regroup needs beyond the View.
type RegroupConfig struct {
	Epoch              wire.Epoch // the one that this rank would propose
	Timeout, DeadAfter time.Duration
	// Newcomers, if set, lists the processes that wait to be admitted.
	Newcomers func(now time.Duration) []wire.Card
}

// NewRegroup makes this rank start no more operations, and want a place in the next epoch.
func NewRegroup(now time.Duration, view *View, cfg RegroupConfig) *Regroup {
	view.regrouping = true
	return &Regroup{RegroupConfig: cfg, view: view, since: now, stepAt: now}
}

// Cancel makes this rank want no such place after all.
func (g *Regroup) Cancel() { g.view.leaving = true }

// Hurry makes the next step due now.
func (g *Regroup) Hurry(now time.Duration) { g.stepAt = now }

// Deadline is when Step is next wanted.
func (g *Regroup) Deadline() time.Duration { return g.stepAt }

// Step returns what this rank is to propose now, if anything, or why it is to give up.
func (g *Regroup) Step(now time.Duration) (*wire.Decision, error) {
	v := g.view
	g.stepAt = now + regroupStep
	v.Detector.Alarm(now)
	gone := v.Where(func(r wire.Rank) bool { return g.out(now, r) })
	in := func(r wire.Rank) bool { return !g.out(now, r) }
	survivors := v.Where(in)
	switch {
	case !quorum(v.Size, in):
		return nil, fmt.Errorf("%w: of %d, %s cannot be counted on", ErrNoMajority, v.Size, ranklist.Format(gone))
	case now-g.since > 2*(g.Timeout+g.DeadAfter):
		return nil, fmt.Errorf("%w: no majority agreed within %v", ErrNoMajority, (now - g.since).Round(time.Second))
	case slices.ContainsFunc(survivors, func(r wire.Rank) bool { return r < v.Self || !v.Of(r).Regrouping }):
		return nil, nil
	}
	d := &wire.Decision{Epoch: g.Epoch, Incomplete: v.calls.Completed(), Gone: gone}
	for _, r := range survivors {
		d.Incomplete = min(d.Incomplete, v.Of(r).Completed)
	}
	if !d.Fits() {
		return nil, errors.New("the lost ranks are too scattered to agree on: restart the job")
	}
	if g.Newcomers != nil {
		waiting := g.Newcomers(now)
		d.Newcomers = waiting[:min(len(waiting), wire.MaxRanks-v.Size+len(gone))]
		for !d.Fits() {
			d.Newcomers = d.Newcomers[:len(d.Newcomers)-1]
		}
	}
	return d, nil
}

// out reports whether this rank would leave another out of the next epoch.
func (g *Regroup) out(now time.Duration, r wire.Rank) bool {
	v := g.view
	switch {
	case r == v.Self:
		return false
	case v.Of(r).Leaving || v.Detector.Lost(r) || v.blames(wire.Lost, r):
		return true
	}
	return !v.Of(r).Regrouping && (v.blames(wire.Late, r) || now-g.since >= g.Timeout)
}
