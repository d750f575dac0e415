package member

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/wire"
)

const lostAfter = 2 * time.Second

type fakeCalls struct {
	entered, completed wire.Operation
	progressAt         time.Duration
}

func (c *fakeCalls) Entered() wire.Operation   { return c.entered }
func (c *fakeCalls) Completed() wire.Operation { return c.completed }
func (c *fakeCalls) Len() int                  { return int(c.entered - c.completed) }
func (c *fakeCalls) ProgressAt() time.Duration { return c.progressAt }

// viewOf is rank 0 of four, with operation 5 in flight.
func viewOf() (*View, *fakeCalls) {
	calls := &fakeCalls{entered: 6, completed: 5}
	return NewView(0, 0, 4, lostAfter, calls), calls
}

// silence lets time pass in which the given ranks do not answer, and returns the first fault found.
func silence(w *Watch, until time.Duration, silent ...wire.Rank) *wire.Fault {
	d := w.view.Detector
	for now := d.Deadline(); now < until; now = d.Deadline() {
		if f := w.Tick(now, func(wire.Rank) {}); f != nil {
			return f
		}
		for _, r := range w.view.Where(func(r wire.Rank) bool { return !slices.Contains(silent, r) }) {
			d.Answered(r)
		}
	}
	return nil
}

func TestAStatusNeverGoesBack(t *testing.T) {
	v, _ := viewOf()
	require.True(t, v.Learn(0, 1, wire.Status{Entered: 9, Leaving: true}))
	require.False(t, v.Learn(0, 1, wire.Status{Entered: 3}))
	require.False(t, v.Learn(0, 1, wire.Status{Entered: 9, Leaving: true}))
	require.Equal(t, wire.Status{Entered: 9, Leaving: true}, v.Of(1))
	require.True(t, v.StatusFor(1).SawLeaving)
}

func TestOperationsFromBeforeAFaultMayComplete(t *testing.T) {
	v, calls := viewOf()
	w, abort := NewWatch(v), &wire.Fault{Cause: wire.Aborted, Origin: 2, Operation: 6}
	require.Nil(t, w.Heard(0, abort))
	require.Nil(t, w.Check(ms))
	require.Same(t, abort, w.Check(w.Deadline()), "but not for ever")
	calls.completed++
	require.Same(t, abort, w.Check(ms))
}

func TestARankThatAccusesMostIsTheOneCutOff(t *testing.T) {
	v, _ := viewOf()
	got := NewWatch(v).Heard(0, &wire.Fault{Cause: wire.Lost, Origin: 3, Ranks: []wire.Rank{0, 1, 2}})
	require.Equal(t, v.NewFault(wire.Lost, 3), got)
}

func TestASuspectsAccusationIsIgnored(t *testing.T) {
	v, _ := viewOf()
	w := NewWatch(v)
	require.Nil(t, silence(w, lostAfter, 3))
	require.Nil(t, w.Heard(lostAfter, &wire.Fault{Cause: wire.Lost, Origin: 3, Ranks: []wire.Rank{1}}))
	require.Equal(t, v.NewFault(wire.Lost, 3), silence(w, 2*lostAfter, 3))
}

func TestARankThatLeftFailsOnlyWhatItNeverEntered(t *testing.T) {
	v, calls := viewOf()
	w := NewWatch(v)
	v.Learn(0, 2, wire.Status{Entered: 6, Leaving: true})
	w.Stopped(2)
	require.Nil(t, w.Check(0))
	calls.completed, calls.entered = 6, 7
	require.Equal(t, v.NewFault(wire.Left, 2), w.Check(0))
}

func TestATimeoutNamesTheLateOnceAllHaveAnswered(t *testing.T) {
	v, _ := viewOf()
	timeout := NewTimeout(v, time.Minute)
	began, _ := timeout.Expire(timeout.Deadline())
	require.True(t, began)
	for r, entered := range map[wire.Rank]wire.Operation{1: 6, 2: 5} {
		v.Learn(0, r, wire.Status{Entered: entered})
		timeout.Answered(r)
	}
	_, fault := timeout.Expire(timeout.Deadline())
	require.Nil(t, fault)
	require.Equal(t, []wire.Rank{3}, v.Where(timeout.Awaits))
	v.Learn(0, 3, wire.Status{Entered: 6})
	timeout.Answered(3)
	_, fault = timeout.Expire(timeout.Deadline())
	require.Equal(t, v.NewFault(wire.Late, 2), fault)
}

func TestTheLowestSurvivorProposesOnceAllOthersWait(t *testing.T) {
	v, _ := viewOf()
	v.Break(v.NewFault(wire.Lost, 1))
	g := NewRegroup(0, v, RegroupConfig{Epoch: 7, Timeout: time.Minute})
	v.Learn(0, 2, wire.Status{Completed: 4, Regrouping: true})
	d, err := g.Step(0)
	require.Equal(t, []any{(*wire.Decision)(nil), nil}, []any{d, err})

	v.Learn(0, 3, wire.Status{Completed: 6, Regrouping: true})
	d, _ = g.Step(g.Deadline())
	require.Equal(t, &wire.Decision{Epoch: 7, Incomplete: 4, Gone: []wire.Rank{1}}, d)

	v.Learn(0, 2, wire.Status{Leaving: true})
	v.Learn(0, 3, wire.Status{Leaving: true})
	_, err = g.Step(g.Deadline())
	require.ErrorIs(t, err, ErrNoMajority)
}

func TestARankStaysUntilOthersHaveItsResultsAndKnowThatItGoes(t *testing.T) {
	v, calls := viewOf()
	calls.completed++
	l := NewLeave(0, v, NewAgreement(0, 4, nil), time.Minute)
	v.Learn(0, 1, wire.Status{Completed: 6, SawLeaving: true})
	v.Learn(0, 2, wire.Status{Completed: 6})
	v.Learn(0, 3, wire.Status{Completed: 5, SawLeaving: true})
	require.Equal(t, []wire.Rank{2, 3}, v.Where(l.Awaits))
	require.False(t, l.Over(0))

	require.Nil(t, silence(NewWatch(v), lostAfter, 2, 3))
	require.True(t, l.Over(time.Minute))
	require.Equal(t, v.NewFault(wire.Lost, 3), l.Fault())
}
