package loop

import (
	"runtime"
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/transport/poll"
)

const (
	spinLimit = 20 * time.Millisecond
	// spinLease is how long a spinning caller keeps the lock, and so how long other calls may wait.
	spinLease   = time.Millisecond
	lingerLimit = 300 * time.Microsecond
	// For bulkFor after a turn with more than bulkTurn bytes, throughput matters and latency does not.
	bulkTurn = 48 << 10
	bulkFor  = 20 * time.Millisecond
	maxRest  = 256
)

// A spinner decides whether to poll the socket rather than sleep. Polling saves wake-ups, which are half of a small
// operation's time, and in a busy virtual machine milliseconds each. But it only wastes a core when peers are late.
// So after each spin in vain it sits out twice as many chances.
type spinner struct{ rest, skip int } // chances to sit out: after the next failure, and now

func (s *spinner) worthTrying() bool {
	s.skip = max(s.skip-1, -1)
	return s.skip < 0
}

func (s *spinner) tried(paid bool) {
	if paid {
		s.rest = 0
	} else {
		s.skip, s.rest = s.rest, min(2*s.rest+1, maxRest)
	}
}

// Hold is Do for a change that leaves nothing to send. A deadline that f brings forward is only seen at the next turn,
// or the next Do.
func (l *Loop) Hold(f func(now packet.Time)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.now = time.Since(l.origin)
	f(l.now)
}

// Spin is Do, for a caller that expects done to hold very soon. It may then drive the Machine itself until
// it does, for up to spinLimit, while the Loop's goroutine sleeps on.
func (l *Loop) Spin(f func(now packet.Time), done func() bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.now = time.Since(l.origin)
	f(l.now)
	if l.stopped {
		return
	}
	more := l.now >= l.machine.Deadline() && l.read()
	if done() || !l.spinner.worthTrying() {
		l.handBack(l.send() || more)
		return
	}
	for until := l.now + spinLimit; !l.stopped; {
		more = l.relieve(done, more)
		l.handBack(more)
		if done() || l.now >= until {
			l.spinner.tried(l.now < until)
			return
		}
		l.mu.Unlock()
		runtime.Gosched()
		l.mu.Lock()
	}
}

// relieve does the work of the Loop's goroutine for one lease, and reports whether it left some undone.
func (l *Loop) relieve(done func() bool, more bool) bool {
	l.set.Relieve()
	more = l.send() || more
	if !done() {
		more = l.poll(done, more)
	}
	if l.set.Resume() {
		unread := l.read()
		more = l.send() || unread
	}
	return more
}

// poll takes turns without sleeping, and reports whether the last left work undone.
func (l *Loop) poll(done func() bool, more bool) bool {
	l.watch(poll.Readable, false)
	l.now = time.Since(l.origin)
	l.set.Spare(l.now + spinLease/2)
	for until := l.now + spinLease; !done() && l.now < until; {
		if !more {
			poll.Yield()
		}
		l.now = time.Since(l.origin)
		l.received = 0
		if unread := l.read(); unread || more || l.received > 0 || l.pumped || l.full != none || l.now >= l.machine.Deadline() {
			more = l.send() || unread
		}
	}
	l.watch(poll.Readable, true)
	return more
}

// givesWay lets other processes run before the Loop looks for more of a bulk transfer, and reports whether it has.
// Processes on the same core are often the senders: after yielding, the Loop finds several batches, where sleeping
// would cost a wake-up for each. On a core of its own it only costs one more read.
func (l *Loop) givesWay() bool {
	if l.received == 0 || l.now >= l.bulkUntil {
		return false
	}
	poll.Yield()
	return true
}

// linger is the state of a Loop that polls between the datagrams of small operations.
type linger struct {
	spinner spinner
	until   packet.Time // 0 while it is not polling
}

// Linger makes the Loop's goroutine poll for a moment after light traffic, in case more follows.
// It suits a switch, which every small operation crosses twice.
func (l *Loop) Linger() { l.Do(func(packet.Time) { l.linger = new(linger) }) }

// lingers reports whether to take another turn without waiting for an event.
func (l *Loop) lingers(busy bool) bool {
	s := l.linger
	if s.until != 0 && (l.received > 0 || l.now >= s.until) {
		s.spinner.tried(l.now < s.until)
		s.until = 0
	}
	if l.received > 0 && l.now >= l.bulkUntil && s.spinner.worthTrying() {
		s.until = l.now + lingerLimit
	}
	l.watch(poll.Readable, s.until == 0)
	if s.until != 0 && !busy {
		poll.Yield()
	}
	return s.until != 0
}
