//go:build !portable

package shm

import (
	"time"

	"github.com/braid-collectives/braid/internal/proto/collective"
	"github.com/braid-collectives/braid/wire"
)

const progressSteps = 64

// A stepper keeps ranks in step. In each step a rank fills its slot, posts it, waits until all have posted,
// and reads theirs. Once all have posted a step they have finished with the one before, whose slots can
// be filled again. So two slots for each rank are enough, and nothing is acknowledged.
type stepper struct {
	steps     uint32         // that this rank has posted
	opening   bool           // the step under way is a call's first
	signature wire.Signature // of that call
}

// next is the slot that this rank is filling.
func (e *Engine) next() slot { return e.slots[(e.steps+1)%2][e.Rank] }

// posted is the slots of the latest step, by rank.
func (e *Engine) posted() []slot { return e.slots[e.steps%2] }

// step posts this rank's slot, and waits for the others. A call's first step also compares signatures.
func (e *Engine) step() error {
	if e.interrupted.Load() {
		return errInterrupted
	}
	own := e.next()
	e.steps++
	if e.opening {
		own.signature = e.signature // only now, since the others are reading that line
	}
	own.step.Store(e.steps)
	if e.complete() {
		if e.bell.sleepers.Load() > 0 {
			wake(&e.bell.rung)
		}
	} else if !e.poll() {
		if err := e.doze(); err != nil {
			return err
		}
	}
	if e.opening && e.unlike() {
		return e.mismatch()
	}
	e.opening = false
	if e.steps%progressSteps == 0 {
		e.Progressed()
	}
	return nil
}

func (e *Engine) complete() bool {
	for _, s := range e.posted() {
		if s.step.Load() != e.steps {
			return false
		}
	}
	return true
}

// doze sleeps until the step is complete. The last rank to post either sees the sleeper, or is seen by it.
func (e *Engine) doze() error {
	e.Lingering()
	e.bell.sleepers.Add(1)
	defer e.bell.sleepers.Add(-1)
	began, verdictAt := time.Now(), time.Time{}
	for {
		rung, limit := e.bell.rung.Load(), time.Duration(0)
		switch {
		case e.interrupted.Load():
			return errInterrupted
		case e.complete():
			took := time.Since(began)
			if took > pollLimit {
				e.Progressed()
			}
			e.slept(took)
			e.company = e.locate()
			return nil
		case e.opening && e.unlike():
			if verdictAt.IsZero() {
				verdictAt = time.Now().Add(collective.JudgeWait)
				wake(&e.bell.rung) // ranks that slept before this call was posted would wait for an absent one
			}
			if limit = time.Until(verdictAt); limit <= 0 {
				return e.mismatch()
			}
		}
		sleep(&e.bell.rung, rung, limit)
	}
}

// unlike reports whether a rank has opened another call than this one.
func (e *Engine) unlike() bool {
	for _, s := range e.posted() {
		if s.step.Load() == e.steps && s.signature != e.signature {
			return true
		}
	}
	return false
}

func (e *Engine) mismatch() error {
	calls, _ := collective.Judge(e.Size, func(r wire.Rank) (wire.Signature, bool) {
		if s := e.posted()[r]; s.step.Load() == e.steps {
			return s.signature, true
		}
		return wire.Signature{}, false
	})
	return &MismatchError{calls}
}
