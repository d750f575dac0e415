//go:build !linux || portable

package poll

import (
	"errors"
	"fmt"
	"runtime"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/braid-collectives/braid/internal/proto/packet"
)

// Portable says whether this build keeps to the system calls that all Unix systems have.
const Portable = true

// Set is the descriptors and the timer that are waited for, with poll(2). Its timer is up to a millisecond late.
type Set struct {
	// Degraded is never called: this is the plainest way to wait.
	Degraded func(error)

	relief
	running sync.Mutex // held by Run
	bell    [2]int     // a pipe, which interrupts Run's wait
	ready   []unix.PollFd

	mu      sync.Mutex
	watched map[int]Events
	due     time.Time // zero for never
	asleep  bool
	closed  bool
}

// New returns an empty Set.
func New() (*Set, error) {
	s := &Set{watched: map[int]Events{}}
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	if err := unix.Pipe(s.bell[:]); err != nil {
		return nil, fmt.Errorf("create a pipe: %w", err)
	}
	unix.CloseOnExec(s.bell[0])
	unix.CloseOnExec(s.bell[1])
	if err := errors.Join(unix.SetNonblock(s.bell[0], true), unix.SetNonblock(s.bell[1], true)); err != nil {
		s.Close()
		return nil, fmt.Errorf("create a pipe: %w", err)
	}
	return s, nil
}

// change calls f under the lock, and has Run start its wait again if f reports that it must.
func (s *Set) change(f func() bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if f() && s.asleep {
		s.asleep = false
		_, _ = unix.Write(s.bell[1], []byte{0}) // if the pipe is full, it is ringing already
	}
}

// Watch sets what a descriptor is watched for, which may be nothing for now.
func (s *Set) Watch(fd int, events Events) error {
	s.change(func() bool {
		before := s.watched[fd]
		s.watched[fd] = events
		return events&^before != 0
	})
	return nil
}

// Forget takes a descriptor out, as must be done before it is closed.
func (s *Set) Forget(fd int) {
	s.change(func() bool {
		delete(s.watched, fd)
		return true
	})
}

// WakeBy sees that there is an event by the deadline.
func (s *Set) WakeBy(now, deadline packet.Time) {
	s.change(func() bool {
		due := time.Now().Add(deadline - now)
		if deadline == packet.Never || !s.due.IsZero() && s.due.Before(due) {
			return false
		}
		s.due = due
		return true
	})
}

// Ready passes on the descriptors that have events now, whoever watches them, and reports whether there may be more.
func (s *Set) Ready(handle func(fd int, events Events)) (more bool) {
	s.mu.Lock()
	s.ready = appendPollFds(s.ready[:0], s.watched)
	s.mu.Unlock()
	pollNow(s.ready, handle)
	return false
}

// Run calls turn after every event, and again while it reports true, until the Set is closed.
func (s *Set) Run(turn func() bool) {
	s.running.Lock()
	defer s.running.Unlock()
	var fds []unix.PollFd
	var rung [64]byte
	for {
		s.work(turn)
		s.mu.Lock()
		fds = appendPollFds(append(fds[:0], unix.PollFd{Fd: int32(s.bell[0]), Events: unix.POLLIN}), s.watched)
		timeout, closed := s.timeout(), s.closed
		s.asleep = !closed
		s.mu.Unlock()
		if closed {
			return
		}
		pollFor(fds, timeout)
		if fds[0].Revents != 0 {
			_, _ = unix.Read(s.bell[0], rung[:])
		}
		s.change(func() bool {
			s.asleep = false
			if time.Now().After(s.due) {
				s.due = time.Time{}
			}
			return false
		})
	}
}

func (s *Set) timeout() time.Duration {
	if s.due.IsZero() {
		return time.Hour
	}
	return min(max(time.Until(s.due), 0), time.Hour)
}

// Spare does nothing: here it would cost a wake-up to take one back.
func (*Set) Spare(packet.Time) {}

// Close makes Run return. The watched descriptors stay open.
func (s *Set) Close() {
	s.change(func() bool {
		s.closed = true
		return true
	})
	s.running.Lock()
	defer s.running.Unlock()
	_, _ = unix.Close(s.bell[0]), unix.Close(s.bell[1])
}

// Yield lets other goroutines run.
func Yield() { runtime.Gosched() }
