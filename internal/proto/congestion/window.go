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
//
// On a long path a longWindow takes the place of all that.
type Window struct {
	Target time.Duration // the queueing delay that it aims to stay under; 0 for the default
	// Downlink says that no other window of the job ends at the same link. It tolerates twice the queue. One that
	// outlasts most of the window is foreign, even if it sometimes dips under the target, as BBR's does.
	Downlink bool

	peak    int // the largest size since the foreign queue was measured
	size    int
	settled bool // it has met congestion, and no longer doubles
	round   round
	shrunk  time.Duration // losses of packets sent before this have been answered already
	lostAt  time.Duration // and on a long path, have been reported

	base, nextBase, baseUntil time.Duration
	footing                   footing

	foreign, foreignUntil time.Duration
	draining              int // rounds left

	long longWindow
}

// A round lasts until a packet that was sent after its start is acknowledged.
type round struct {
	start             time.Duration
	quickest, slowest time.Duration // round trips; 0 if none was measured
	full              bool          // the window has kept a packet waiting
}

// Size is the number of packets that may be in flight.
func (w *Window) Size() int {
	switch {
	case w.Long():
		return int(w.long.size)
	case w.draining > 0:
		return minWindow
	}
	return w.usual()
}

// Long reports whether the path's own round trip is about a queue target or more.
func (w *Window) Long() bool { return w.long.size > 0 }

// Run is the most packets to send at once. On a long path they take a quarter of a queue target at the window's pace, so
// that the runs of a few hops can meet on a link and not pass for congestion.
func (w *Window) Run() int {
	if !w.Long() {
		return maxWindow
	}
	return max(minWindow, int(w.long.size*float64(w.target()/4)/float64(w.base)))
}

// Spread is the time to pace the window over, where round trips have lately taken so long.
func (w *Window) Spread(rtt time.Duration) time.Duration {
	if w.Long() {
		return w.base
	}
	return rtt / 2
}

func (w *Window) target() time.Duration { return cmp.Or(w.Target, MaxTarget) }

func (w *Window) usual() int { return cmp.Or(w.size, firstWindow) }

// Base is the shortest recent round trip; 0 if none was measured.
func (w *Window) Base() time.Duration { return w.base }

// Floor is the round trip that a packet would have if this window had no other in flight.
func (w *Window) Floor() time.Duration { return w.base + w.foreign }

// Filled notes that the window kept a packet waiting.
func (w *Window) Filled() { w.round.full = true }

// Delivered notes so many packets, of which the last was sent at the given time and took rtt to be acknowledged.
func (w *Window) Delivered(now, sent, rtt time.Duration, packets int) {
	rtt = max(rtt, 1)
	if now >= w.baseUntil {
		w.base, w.nextBase, w.baseUntil = w.nextBase, 0, now+baseLife
	}
	w.footing.observe(rtt, w.base)
	w.base, w.nextBase = least(w.base, rtt), least(w.nextBase, rtt)
	if w.isLong() {
		if !w.Long() { // it begins at the rate of a first window in each queue target
			w.long = newLongWindow(max(float64(w.usual()), firstWindow*float64(w.base)/float64(MaxTarget)))
		}
		w.long.delivered(now, sent, rtt-w.base, packets, course{w.base, MaxTarget})
		return
	}
	w.long = longWindow{}
	w.round.quickest, w.round.slowest = least(w.round.quickest, rtt), max(w.round.slowest, rtt)
	if sent >= w.round.start {
		w.footing.endRound(w.round.quickest-w.base, w.base)
		w.endRound(now, w.round.quickest-w.base, w.round.slowest-w.base)
		w.round = round{start: now}
	}
}

// isLong doubts a round trip under the MaxTarget until the window has grown, since a slow link may take that for one packet.
func (w *Window) isLong() bool {
	return w.footing.firm(w.base) && (w.base > MaxTarget || w.base > MaxTarget/2 && (w.Long() || w.size >= 4*firstWindow))
}

// endRound is given the least and the worst queueing of the round. Both date from before the window last
// doubled, so doubling stops once the worst is half way to what is tolerated.
func (w *Window) endRound(now, queued, worst time.Duration) {
	target := w.target()
	if w.Downlink {
		target *= 2
	}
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
func (w *Window) spent() bool { return w.Downlink && 3*w.size < w.peak }

// Lost notes the loss of a packet that was sent at the given time, and reports whether it is the first of its flight.
func (w *Window) Lost(now, sent time.Duration) bool {
	if !w.Long() {
		return w.Congested(now, sent)
	}
	w.long.lose(sent)
	first := sent >= w.lostAt
	if first {
		w.lostAt = now
	}
	return first
}

// Congested notes that a packet sent at the given time was marked, and reports whether that is news:
// all such signs from one flight count once.
func (w *Window) Congested(now, sent time.Duration) bool {
	news := sent >= w.shrunk
	if news {
		w.shrink(now, backoff)
	}
	return news
}

func (w *Window) shrink(now time.Duration, factor float64) {
	if w.Long() {
		w.long.shrink(factor)
	}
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
