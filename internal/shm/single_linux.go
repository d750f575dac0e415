//go:build !portable

package shm

import (
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/braid-collectives/braid/wire"
)

const (
	// singleFrom is the smallest part for which single copy is tried: it costs two more steps, and system calls.
	singleFrom = 64 << 10
	// readBytes bounds one system call, and so the time that Interrupt takes.
	readBytes = 1 << 20
)

// singleCopy lets receivers read parts straight out of the senders' buffers, with process_vm_readv.
//
// Only collectives that copy use it. A reduction adds straight from the slots, so its values are copied
// once as it is. And a copy can be repeated, so a read that is refused halfway costs only time.
type singleCopy struct {
	refusal error // why it is not used; nil on all ranks or on none
	token   uint64
	tuner   tuner
}

func (e *Engine) surveyProcesses() {
	for r, m := range e.members {
		switch {
		case e.refusal != nil:
		case m.process.closed:
			e.refusal = fmt.Errorf("rank %d has it turned off, or has no /proc of its own", r)
		case m.process.id.namespace != e.members[0].process.id.namespace:
			e.refusal = fmt.Errorf("ranks 0 and %d are in different pid namespaces", r)
		}
	}
}

func (e *Engine) maySingleCopy(m *movement) bool {
	if m.size >= singleFrom && e.refusal != nil {
		e.twoCopies(e.refusal.Error())
	}
	return m.size >= singleFrom && e.refusal == nil && e.Size > 1
}

func (e *Engine) twoCopies(reason string) {
	e.door.told.Do(func() { e.door.log.Info("shared memory: two copies, not process_vm_readv", "reason", reason) })
}

// moveLarge copies once if all ranks vote for that, and otherwise twice. Either way is timed from when the
// last rank came until the last had finished, which all ranks see alike.
func (e *Engine) moveLarge(m *movement) error {
	trial := e.tuner.trialOf(m.Collective, m.size)
	inPlace := m.Collective == wire.AllToAll && address(m.Dst) == address(m.Src)
	e.next().source = address(m.Src)
	single, began, err := e.vote(trial.wantsSingle() && !inPlace)
	var failure error
	switch {
	case err != nil:
	case single:
		failure = e.readParts(m)
	default:
		err = e.copyTwice(m)
	}
	done, ended := false, began
	if err == nil {
		done, ended, err = e.vote(failure == nil)
	}
	switch {
	case err != nil:
		e.withdraw()
	case !done:
		err = e.fallBack(m, failure)
	case trial.record(single, ended-began, m.size):
		e.report(m, trial)
	}
	return err
}

// vote takes a step, and tells whether all ranks said yes, and when the last one spoke.
func (e *Engine) vote(yes bool) (unanimous bool, last time.Duration, err error) {
	e.next().yes, e.next().at = yes, clock()
	if err := e.step(); err != nil {
		return false, 0, err
	}
	unanimous = true
	for _, s := range e.posted() {
		unanimous, last = unanimous && s.yes, max(last, s.at)
	}
	return unanimous, last, nil
}

func (e *Engine) report(m *movement, t *trial) {
	e.door.log.Debug("shared memory: measured", "call", m.Signature, "one copy", t.perMiB[once], "two copies", t.perMiB[twice])
	if !t.wantsSingle() {
		e.twoCopies(fmt.Sprintf("%v took %v a MiB, against %v with one copy; each collective and size is measured for itself",
			m.Signature, t.perMiB[twice], t.perMiB[once]))
	}
}

// fallBack repeats a call in which some rank could not read. All copy twice, now and from then on.
func (e *Engine) fallBack(m *movement, failure error) error {
	if e.refusal = failure; failure == nil {
		e.refusal = errors.New("another rank's read was refused")
	}
	err := e.copyTwice(m)
	if err == nil { // so it was no rank's death that failed the read
		e.twoCopies(e.refusal.Error())
	}
	return err
}

// readParts starts with another sender on each rank, so that they do not all contend for one's page tables.
func (e *Engine) readParts(m *movement) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	e.members[e.Rank].reader.begin()
	for turn := range e.Size {
		r := (e.Rank + turn) % e.Size
		for i := 0; m.receives(e.Rank) && m.sends(r) && i*readBytes < m.size; i++ {
			dst, source := piece(m.into(r), i, readBytes), e.posted()[r].source+uintptr(m.offset(e.Rank, m.size)+i*readBytes)
			if r == e.Rank {
				copy(dst, piece(m.own(r), i, readBytes))
			} else if err := e.read(dst, r, source); err != nil {
				return fmt.Errorf("reading from rank %d: %w", r, err)
			}
			if e.interrupted.Load() {
				return errInterrupted
			}
		}
	}
	return nil
}
