package congestion

import (
	"cmp"
	"time"
)

// Windows, in packets.
const (
	minWindow   = 8
	firstWindow = 16
	maxWindow   = 4096
	windowStep  = 4
)

const (
	backoff = 0.7 // what is left of a window after a loss or a mark
	// baseLife is how long the shortest round trip is remembered, so that a changed path is learnt.
	baseLife = 30 * time.Second
	// foreignLife is how long a measurement of the foreign queue is good for, in queue targets.
	foreignLife = 256
	// drainRounds at the least window empty a queue of this window's packets, and then measure it.
	drainRounds = 2
)

// Window is a congestion window. Once in each round trip it grows if it was full, or shrinks if packets
// were lost or marked, or even the quickest of them had queued. The zero value is a new path's.
//
// A window that only yields to delay starves beside TCP, which fills any queue. So the queue that remains
// when the window is at its least counts as foreign, and as much again is tolerated: flows share a link as
// they share its queue, so that comes to half the link, however many windows there are.
type Window struct {
	Target time.Duration // the queueing delay that it aims to stay under; 0 for the default
	// Alone says that no other window of the job ends at the same link. A queue that outlasts most of this
	// window is then foreign, even if it sometimes dips under the target, as BBR's does.
	Alone bool

	peak    int // the largest size since the foreign queue was measured
	size    int
	settled bool // it has met congestion, and no longer doubles
	round   round
	shrunk  time.Duration // losses of packets sent before this have been answered already

	base, nextBase, baseUntil time.Duration

	foreign, foreignUntil time.Duration
	draining              int // rounds left
}

// A round lasts until a packet that was sent after its start is acknowledged.
type round struct {
	start             time.Duration
	quickest, slowest time.Duration // round trips; 0 if none was measured
	full              bool          // the window has kept a packet waiting
}

// Size is the number of packets that may be in flight.
func (w *Window) Size() int {
	if w.draining > 0 {
		return minWindow
	}
	return w.usual()
}

func (w *Window) usual() int { return cmp.Or(w.size, firstWindow) }

// Base is the shortest recent round trip; 0 if none was measured.
func (w *Window) Base() time.Duration { return w.base }

// Floor is the round trip that a packet would have if this window had no other in flight.
func (w *Window) Floor() time.Duration { return w.base + w.foreign }

// Filled notes that the window kept a packet waiting.
func (w *Window) Filled() { w.round.full = true }

// Delivered notes that a packet sent at the given time took rtt to be acknowledged.
func (w *Window) Delivered(now, sent, rtt time.Duration) {
	rtt = max(rtt, 1)
	if now >= w.baseUntil {
		w.base, w.nextBase, w.baseUntil = w.nextBase, 0, now+baseLife
	}
	w.base, w.nextBase = least(w.base, rtt), least(w.nextBase, rtt)
	w.round.quickest, w.round.slowest = least(w.round.quickest, rtt), max(w.round.slowest, rtt)
	if sent >= w.round.start {
		w.endRound(now, w.round.quickest-w.base, w.round.slowest-w.base)
		w.round = round{start: now}
	}
}

// endRound is given the least and the worst queueing of the round. Both date from before the window last
// doubled, so doubling stops once the worst is half way to what is tolerated.
func (w *Window) endRound(now, queued, worst time.Duration) {
	target := cmp.Or(w.Target, DefaultTarget)
	w.foreign = min(w.foreign, queued)
	w.peak = max(w.peak, w.size)
	switch tolerated := max(target, 2*w.foreign); {
	case w.draining > 0:
		w.draining--
		if w.draining == 0 {
			w.foreign, w.foreignUntil = queued, now+foreignLife*target
			w.settled = w.size > minWindow && !w.spent()
			w.peak = 0
		}
	case queued > tolerated && (w.size == minWindow || w.spent()), queued > target && tolerated > target && now >= w.foreignUntil:
		w.draining = drainRounds
	case queued > tolerated:
		w.shrink(now, max(backoff, (1+float64(w.base+tolerated)/float64(w.round.quickest))/2))
	case w.round.full && (w.settled || worst > (w.foreign+tolerated)/2):
		w.size = min(maxWindow, w.usual()+windowStep)
	case w.round.full:
		w.size = min(maxWindow, 2*w.usual())
	}
}

// spent reports whether a lone window has shrunk to a third, so that the queue which remains cannot be its own.
func (w *Window) spent() bool { return w.Alone && 3*w.size < w.peak }

// Congested notes that a packet sent at the given time was lost or marked, and reports whether that is news:
// all such signs from one flight count once.
func (w *Window) Congested(now, sent time.Duration) bool {
	news := sent >= w.shrunk
	if news {
		w.shrink(now, backoff)
	}
	return news
}

func (w *Window) shrink(now time.Duration, factor float64) {
	w.size = max(minWindow, int(float64(w.usual())*factor))
	w.settled, w.shrunk = true, now
}

// least is min, where 0 stands for no value yet.
func least(old, sample time.Duration) time.Duration {
	if old == 0 {
		return sample
	}
	return min(old, sample)
}
