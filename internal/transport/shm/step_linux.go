//go:build !portable

package shm

import (
	"runtime"
	"time"

	"github.com/braid-collectives/braid/internal/proto/collective"
	"github.com/braid-collectives/braid/wire"

	"github.com/braid-collectives/braid/internal/transport/poll"
)

const (
	spinLooks     = 300                    // under a microsecond
	idleYield     = 1500 * time.Nanosecond // a yield that nobody takes up is back sooner
	pollLimit     = time.Millisecond
	maxRest       = 256
	progressSteps = 64
)

// A stepper keeps ranks in step. In each step a rank fills its slot, posts it, waits until all have posted,
// and reads theirs. Once all have posted a step they have finished with the one before, whose slots can
// be filled again. So two slots for each rank are enough, and nothing is acknowledged.
type stepper struct {
	steps   uint32 // that this rank has posted
	opening bool   // the step under way is a call's first
	// Polling wastes a core when peers are late, and loses a whole time slice to any process that computes.
	// So after each poll in vain, twice as many waits go straight to sleep.
	rest, skip int
	crowded    bool // others took the core when it was last offered, so spinning would only hold them up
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

// poll waits a short while without sleeping, and reports whether that was enough. It soon offers its core at
// every look, since with more ranks than cores the rank that is awaited needs it.
func (e *Engine) poll() bool {
	for i := 0; i < spinLooks && !e.crowded; i++ {
		if e.complete() {
			return true
		}
	}
	if e.skip > 0 {
		e.skip--
		return false
	}
	start := time.Now()
	for yields := time.Duration(1); ; yields++ {
		poll.Yield()
		if e.housemates {
			runtime.Gosched()
		}
		waited := time.Since(start)
		e.crowded = waited > yields*idleYield
		if waited > pollLimit {
			e.skip, e.rest = e.rest, min(2*e.rest+1, maxRest)
			return e.complete()
		}
		if e.complete() {
			e.rest = 0
			return true
		}
	}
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
			if time.Since(began) > pollLimit {
				e.Progressed()
			}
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
		if s.step.Load() == e.steps && s.signature != e.posted()[e.Rank].signature {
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
