package rank

import (
	"container/heap"
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
)

// Among several Machines, a deadline that is over farDeadline away is put off to a multiple of timerGrain. Idle groups
// then probe in batches, and the process wakes no more often for hundreds than for ten.
const (
	farDeadline = 400 * time.Millisecond
	timerGrain  = 50 * time.Millisecond
)

// An agenda runs those of many Machines that have work: the ones that have been touched, and the ones that are due.
type agenda struct {
	timers timers               // all entries
	ready  packet.Queue[*entry] // to Transmit, in turn
	stale  []*entry             // whose deadlines may have changed
	due    []*entry             // during expire
	now    packet.Time          // of the latest expire or transmit
}

type entry struct {
	machine      packet.Machine // nil once it is removed
	wanted, at   packet.Time    // its deadline, and when that is acted on
	index        int            // in timers
	ready, stale bool
}

func (a *agenda) add(e *entry, m packet.Machine) {
	*e = entry{machine: m, wanted: packet.Never, at: packet.Never}
	heap.Push(&a.timers, e)
	a.touch(e)
}

func (a *agenda) remove(e *entry) {
	heap.Remove(&a.timers, e.index)
	e.machine = nil
}

func (a *agenda) touch(e *entry) {
	if !e.ready {
		e.ready = true
		a.ready.Push(e)
	}
	a.markStale(e)
}

func (a *agenda) markStale(e *entry) {
	if !e.stale {
		e.stale = true
		a.stale = append(a.stale, e)
	}
}

func (a *agenda) deadline() packet.Time {
	for i, e := range a.stale {
		a.stale[i], e.stale = nil, false
		if e.machine != nil {
			a.schedule(e, e.machine.Deadline())
		}
	}
	a.stale = a.stale[:0]
	if len(a.timers) == 0 {
		return packet.Never
	}
	return a.timers[0].at
}

func (a *agenda) schedule(e *entry, wanted packet.Time) {
	if wanted == e.wanted {
		return
	}
	e.wanted, e.at = wanted, wanted
	if len(a.timers) == 1 {
		return
	}
	if wanted != packet.Never && wanted-a.now > farDeadline {
		e.at = (wanted + timerGrain - 1) / timerGrain * timerGrain
	}
	heap.Fix(&a.timers, e.index)
}

// expire runs each Machine that is due, the longest overdue first. Once the outbox is short of room the rest stay due,
// since what they sent would be dropped.
func (a *agenda) expire(now packet.Time, out *packet.Outbox) {
	a.now = now
	for at := a.deadline(); at <= now && (len(a.due) == 0 || out.Roomy()); at = a.timers[0].at {
		e := a.timers[0]
		a.schedule(e, packet.Never) // it is asked again only after the others have run
		a.due = append(a.due, e)
		e.machine.Expire(now)
	}
	for i, e := range a.due {
		a.touch(e)
		a.due[i] = nil
	}
	a.due = a.due[:0]
}

// transmit gives each ready Machine a turn, until the outbox is full. One that has more goes behind the others.
func (a *agenda) transmit(now packet.Time, out *packet.Outbox) (more bool) {
	a.now = now
	for turns := a.ready.Len(); turns > 0; turns-- {
		e := a.ready.Pop()
		e.ready = false
		if e.machine == nil {
			continue
		}
		a.markStale(e)
		out.Cut() // a run is one job's: switches steer and forward it whole
		if e.machine.Transmit(now) {
			a.touch(e)
		}
		if !out.Roomy() {
			break
		}
	}
	return a.ready.Len() > 0
}

// timers is a heap, with the earliest first.
type timers []*entry

func (t timers) Len() int           { return len(t) }
func (t timers) Less(i, j int) bool { return t[i].at < t[j].at }

func (t timers) Swap(i, j int) {
	t[i], t[j] = t[j], t[i]
	t[i].index, t[j].index = i, j
}

func (t *timers) Push(x any) {
	e, _ := x.(*entry)
	e.index = len(*t)
	*t = append(*t, e)
}

func (t *timers) Pop() any {
	last := len(*t) - 1
	e := (*t)[last]
	(*t)[last], *t = nil, (*t)[:last]
	return e
}
