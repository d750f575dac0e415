package congestion

import "time"

// MaxTarget is the queue target of hosts that are not known to be punctual. It is long enough to ride out a busy
// scheduler, and short enough that a result does not wait long behind partials already sent.
const MaxTarget = 8 * time.Millisecond

const (
	// A queue must outlast the pauses of the hosts at its ends, or the link idles and their delay passes for congestion.
	// Few pauses are seen, and the worst are far beyond those.
	jitterMargin = 64
	// A queue of some round trips is what a window needs to see congestion and answer it.
	targetTrips = 12
	// Jitter is known after so many wake-ups, and the worst counts for one to two jitterLifes.
	leastWakeups = 4
	jitterLife   = 10 * time.Second
)

// Jitter is how late a process is woken for its timers. The zero value knows nothing.
type Jitter struct {
	worst, nextWorst, until time.Duration
	wakeups                 int
}

// Woke takes in that the process was woken so long after it had asked to be.
func (j *Jitter) Woke(now, late time.Duration) {
	if now >= j.until {
		j.worst, j.nextWorst, j.until = j.nextWorst, 0, now+jitterLife
	}
	j.worst, j.nextWorst = max(j.worst, late), max(j.nextWorst, late)
	j.wakeups = min(j.wakeups+1, leastWakeups)
}

// Punctuality is how often the MaxTarget can be quartered, and still ride out a host's Jitter.
type Punctuality uint8

const maxPunctuality = 7

// Punctuality is that of the process.
func (j *Jitter) Punctuality() (p Punctuality) {
	for j.wakeups == leastWakeups && p < maxPunctuality && (p+1).target() >= jitterMargin*j.worst {
		p++
	}
	return p
}

// Bound is well over any pause of the process. It is not known unless that is under the MaxTarget.
func (j *Jitter) Bound() (pause time.Duration, known bool) {
	p := j.Punctuality()
	return p.target(), p > 0
}

func (p Punctuality) target() time.Duration { return MaxTarget >> (2 * p) }

// Target is the queueing delay to tolerate on a path with the given round trip, between hosts so punctual. It scales
// all short timers too.
func (p Punctuality) Target(roundTrip time.Duration) time.Duration {
	return min(max(p.target(), targetTrips*roundTrip), MaxTarget)
}
