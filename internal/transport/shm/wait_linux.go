//go:build !portable

package shm

import (
	"runtime"
	"time"

	"github.com/braid-collectives/braid/internal/transport/poll"
)

const (
	spinLooks = 1000                   // at slots: about a microsecond
	spinLimit = 10 * time.Microsecond  // between two offers of the core
	idleYield = 2500 * time.Nanosecond // a yield that nobody takes up is back sooner
	pollLimit = time.Millisecond
	maxRest   = 256
)

var origin = time.Now()

func clock() time.Duration { return time.Since(origin) }

// A backoff says when to poll. That wastes a core when peers are late, and loses a whole time slice to any process
// that computes. So after each poll in vain, twice as many waits go straight to sleep.
type backoff struct {
	rest, skip int  // waits to sit out: after the next failure, and now
	displaced  bool // the last failure came of losing the core, and not of a late peer
}

func (b *backoff) worthTrying() bool {
	b.skip = max(b.skip-1, -1)
	return b.skip < 0
}

func (b *backoff) paid() { b.rest = 0 }

func (b *backoff) failed(displaced bool) {
	b.skip, b.rest = b.rest, min(2*b.rest+1, maxRest)
	b.displaced = displaced
}

// slept takes a sleep that polling would have saved as a sign that the peers are on time again.
func (b *backoff) slept(took time.Duration) {
	if took < pollLimit && !b.displaced {
		b.skip = 0
	}
}

// A poller is what a rank has learnt from its waits.
type poller struct {
	backoff
	placement
	company   int  // other ranks on this core, at the last look
	strangers bool // something else took the core when it was last offered, so spinning would hold that up
}

// poll waits a short while without sleeping, and reports whether that was enough. It gives its core at once to a rank
// that it waits for, and offers it now and then to anything else.
func (e *Engine) poll() bool {
	if e.company == 0 && e.spin() {
		return true
	}
	if !e.worthTrying() {
		return false
	}
	now := clock()
	for until := now + pollLimit; ; {
		e.company = e.locate()
		if e.company > 0 && !e.housemates && !e.Stay {
			e.spread(now, e.company)
		}
		if !e.strangers && !e.holdsUp() && e.spinUntil(now+spinLimit) {
			e.paid()
			return true
		}
		offered := clock()
		poll.Yield()
		if e.housemates {
			runtime.Gosched()
		}
		now = clock()
		e.strangers = now-offered > idleYield && (e.company == 0 || e.housemates)
		if now > until {
			e.failed(now-offered > pollLimit/2)
			return e.complete()
		}
		if e.complete() {
			e.paid()
			return true
		}
	}
}

// holdsUp reports whether a rank that has yet to post needs this core.
func (e *Engine) holdsUp() bool {
	for r, s := range e.posted() {
		if e.together(r) && s.step.Load() != e.steps {
			return true
		}
	}
	return false
}

func (e *Engine) spin() bool {
	looks := spinLooks
	for _, s := range e.posted() {
		for s.step.Load() != e.steps {
			looks--
			if looks == 0 {
				return false
			}
		}
	}
	return true
}

func (e *Engine) spinUntil(limit time.Duration) bool {
	for !e.spin() {
		if clock() >= limit {
			return false
		}
	}
	return true
}
