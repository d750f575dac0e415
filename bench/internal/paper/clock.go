package paper

import "github.com/braid-collectives/braid/internal/proto/packet"

// wheelSlots is how many nanoseconds ahead a link can be woken. It covers a frame's time on the wire,
// its latency and a late sender's pause.
const wheelSlots = 1 << 12

// A clock orders what happens. Nearly all events are a frame reaching the end of a link, always soon and
// at most one for each link, so those sit on a wheel. The few others sit in a heap, which is
// written by hand since container/heap would allocate for each timer.
type clock struct {
	now     packet.Time
	wheel   [wheelSlots]struct{ first, last *link }
	onWheel int
	timers  []timer
}

type timer struct {
	at packet.Time
	do func()
}

// wake has the link's oldest frame handled at the time with the given low bits, or at once if that has passed.
func (c *clock) wake(l *link, at uint32) {
	ahead := packet.Time(max(0, int32(at-uint32(c.now))))
	slot := &c.wheel[(c.now+ahead)&(wheelSlots-1)]
	l.nextAwake = nil
	if slot.first == nil {
		slot.first = l
	} else {
		slot.last.nextAwake = l
	}
	slot.last = l
	c.onWheel++
}

// awake returns a link that is due now, or nil.
func (c *clock) awake() *link {
	slot := &c.wheel[c.now&(wheelSlots-1)]
	l := slot.first
	if l != nil {
		slot.first = l.nextAwake
		c.onWheel--
	}
	return l
}

func (c *clock) at(at packet.Time, do func()) {
	c.timers = append(c.timers, timer{at, do})
	for i := len(c.timers) - 1; i > 0 && c.timers[(i-1)/2].at > at; i = (i - 1) / 2 {
		c.timers[i], c.timers[(i-1)/2] = c.timers[(i-1)/2], c.timers[i]
	}
}

// due returns a timer's function that is due now, or nil.
func (c *clock) due() func() {
	if len(c.timers) == 0 || c.timers[0].at > c.now {
		return nil
	}
	do := c.timers[0].do
	last := len(c.timers) - 1
	c.timers[0], c.timers = c.timers[last], c.timers[:last]
	for i, child := 0, 1; child < last; i, child = child, 2*child+1 {
		if child+1 < last && c.timers[child+1].at < c.timers[child].at {
			child++
		}
		if c.timers[i].at <= c.timers[child].at {
			break
		}
		c.timers[i], c.timers[child] = c.timers[child], c.timers[i]
	}
	return do
}

// tick moves on to the next time at which something may be due, and no further than limit.
func (c *clock) tick(limit packet.Time) {
	switch {
	case c.onWheel > 0:
		c.now++
	case len(c.timers) > 0:
		c.now = min(c.timers[0].at, limit)
	default:
		c.now = limit
	}
}
