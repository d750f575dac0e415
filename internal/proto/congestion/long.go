package congestion

import (
	"math"
	"time"
)

const (
	maxLong = 1<<15 - 1 // packets
	// leastGrowth is the part of itself by which a window grows in a round trip, just after it has met congestion.
	leastGrowth = 1.0 / 32
	// heavyLoss in one round trip ends even the first doubling.
	heavyLoss = 1.0 / 8
	// A jam shows the path's rate once it has lasted for jamSlices. A pause of as many ends it.
	jamSlices = 3
	// deepQueue is more than other traffic explains, in queue targets beyond a round trip.
	deepQueue = 8
)

// A longWindow is that of a long path: one that holds more than its queue should. It is paced over the whole round trip,
// so it is a rate too, and an operation may be over before the first word of it comes back. So the window does not
// go by round trips, but judges each slice of sending that is one queue target long, by its quickest packet.
//
// Through a round trip of slices that hardly queued it grows, and twice as fast as in the one before. Otherwise it
// moves half way to the size at which the queue would be the target, and at once to what a jam shows the path to carry.
// Each loss takes one packet off, which leaves what the path has delivered, and makes little of random loss.
//
// The hops between two sites share one link, and an operation waits for the slowest. Steps in proportion would leave
// their windows as unequal as they began, so one that grows gains at least its square root in a round trip.
type longWindow struct {
	size   float64 // 0 on a short path
	growth float64
	claim  claim
	least  float64 // what the claim allows now

	clear, lost float64       // packets, since the growth last changed
	cutAt       time.Duration // by a jam; what packets sent before this meet has been answered
	slice       slice
	jam         jam
}

type slice struct {
	start   time.Duration // when its first packet was sent
	queued  time.Duration // the least
	packets float64
}

// A jam is slices in a row that have queued. The bottleneck has been busy all through it.
type jam struct {
	sent, acknowledged time.Duration // its start; 0 if there is no jam
	size               float64       // the window's then
	packets, lost      float64
}

// A course is what a Window knows of its path.
type course struct{ base, target time.Duration }

// holds is the window that sends so many packets in a span of time, if they meet a queue.
func (on course) holds(packets float64, span, queued time.Duration) float64 {
	return packets * float64(on.base+queued) / float64(span)
}

func newLongWindow(size float64) longWindow { return longWindow{size: min(size, maxLong), growth: 1} }

// delivered takes in so many packets, of which the last was sent at the given time and met a queue.
func (w *longWindow) delivered(now, sent, queued time.Duration, packets int, on course) {
	s := &w.slice
	if span := sent - s.start; span >= on.target && s.packets > 0 {
		w.claim.note(s, span, on)
		w.least = w.claim.window(s.queued, on)
		w.judge(on.holds(s.packets, span, 0), on)
		w.followJam(now, sent, on)
		s.packets = 0
	}
	if s.packets == 0 {
		*s = slice{start: sent, queued: queued}
	}
	s.queued = min(s.queued, queued)
	s.packets += float64(packets)
}

// judge is given the size that the slice's pace would have filled.
func (w *longWindow) judge(used float64, on course) {
	s := &w.slice
	towardsTarget := s.packets * float64(on.target-s.queued) / float64(on.base+s.queued) / 2
	switch {
	case s.start < w.cutAt:
	case s.queued > on.target:
		w.grow(leastGrowth)
		w.resize(w.size + towardsTarget)
	case (1.5+w.growth)*used < w.size:
	case s.queued > on.target/2:
		w.clear, w.lost = 0, 0
		w.resize(w.size + towardsTarget)
	default:
		w.resize(w.size + s.packets*max(w.growth, 1/math.Sqrt(w.size)))
		w.clear += s.packets
		if w.clear >= w.size {
			w.grow(min(2*w.growth, 1))
		}
	}
}

// followJam cuts the window by as much as packets have left faster than they have arrived. It does not go down to the
// rate of their arrival, which is low too where the sender has had little to send.
func (w *longWindow) followJam(now, sent time.Duration, on course) {
	j, s := &w.jam, &w.slice
	switch {
	case s.queued <= on.target/2 || sent-s.start > jamSlices*on.target:
		*j = jam{}
	case j.acknowledged == 0:
		*j = jam{sent: sent, acknowledged: now, size: w.size}
	default:
		j.packets += s.packets
		if lasted := now - j.acknowledged; lasted >= jamSlices*on.target && s.queued > on.target {
			carried := j.size * float64(sent-j.sent) / float64(lasted) * j.packets / (j.packets + j.lost)
			if j.lost == 0 { // the queue has room, and judge drains it: doing that twice would leave the link idle
				carried = on.holds(carried, on.base, min(s.queued, on.base))
			}
			if size := max(carried, w.least); size < w.size {
				w.resize(size)
				w.cutAt = now
			}
		}
	}
}

// lose takes in one lost packet. Once losses take back half of the growth, that is their cause.
func (w *longWindow) lose(sent time.Duration) {
	if sent >= w.cutAt {
		w.resize(w.size - 1)
	}
	w.claim.lose()
	w.lost++
	w.jam.lost++
	if w.lost > w.size*min(w.growth/2, heavyLoss) {
		w.grow(leastGrowth)
	}
}

func (w *longWindow) shrink(factor float64) {
	w.claim, w.least = claim{}, 0 // a router that marks shares its link out itself
	w.resize(w.size * factor)
	w.grow(leastGrowth)
}

func (w *longWindow) grow(growth float64) { w.growth, w.clear, w.lost = growth, 0, 0 }

func (w *longWindow) resize(size float64) { w.size = min(max(size, w.least, minWindow), maxLong) }
