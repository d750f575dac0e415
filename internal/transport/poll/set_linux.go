//go:build !portable

package poll

import (
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/braid-collectives/braid/internal/proto/packet"
)

// Portable says whether this build keeps to the system calls that all Unix systems have.
const Portable = false

// tick is the longest that a Set without epoll sleeps, and so how late it is for a timer or a change to what it watches.
const tick = time.Millisecond

// Set is the descriptors and the timer that are waited for.
//
// All are in an epoll set of its own, and only that set is in Go's poller. Go's timers are a millisecond
// late in an idle process, where a timerfd is not; and Go's poller, given a socket itself, would wake a
// thread whenever a send completes.
//
// The kernel may refuse any of those calls, for want of memory or by a sandbox's rule. The Set then ticks instead.
type Set struct {
	// Degraded, if set before Run, is told by Run's goroutine why the Set has begun to tick.
	Degraded func(error)

	relief
	epoll, timer int
	file         *os.File // owns epoll
	raw          syscall.RawConn
	armed        packet.Time
	ready        [128]unix.EpollEvent
	refusal      atomic.Pointer[error] // the first
	polled       []unix.PollFd         // Ready's, after that

	mu      sync.Mutex
	watched map[int]Events // nil once closed
}

// New returns an empty Set.
func New() (*Set, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("create an epoll set: %w", err)
	}
	s := &Set{epoll: epoll, armed: packet.Never, watched: map[int]Events{}}
	_ = unix.SetNonblock(epoll, true) // if not, Go's poller does not take it, and Run finds that out
	s.file = os.NewFile(uintptr(epoll), "epoll")
	s.raw, _ = s.file.SyscallConn() // it fails only for a nil file
	s.timer, err = unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		s.timer = -1
		s.degrade(os.NewSyscallError("timerfd_create", err))
	}
	s.control(unix.EPOLL_CTL_ADD, s.timer, Readable)
	return s, nil
}

// Watch sets what a descriptor is watched for, which may be nothing for now. It fails only after Close.
func (s *Set) Watch(fd int, events Events) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.watched == nil {
		return os.ErrClosed
	}
	op := unix.EPOLL_CTL_ADD
	if before, known := s.watched[fd]; known && before == events {
		return nil
	} else if known {
		op = unix.EPOLL_CTL_MOD
	}
	s.watched[fd] = events
	s.control(op, fd, events)
	return nil
}

func (s *Set) control(op, fd int, events Events) {
	e := unix.EpollEvent{Fd: int32(fd)}
	if events&Readable != 0 {
		e.Events |= unix.EPOLLIN
	}
	if events&Writable != 0 {
		e.Events |= unix.EPOLLOUT
	}
	if err := unix.EpollCtl(s.epoll, op, fd, &e); err != nil {
		s.degrade(os.NewSyscallError("epoll_ctl", err))
	}
}

// degrade gives up epoll and the timer for good, and interrupts Run's wait for them.
func (s *Set) degrade(why error) {
	if s.refusal.CompareAndSwap(nil, &why) {
		_ = s.file.SetReadDeadline(time.Unix(1, 0)) // it fails only where Run does not wait
	}
}

// appendWatched reports false once the Set is closed.
func (s *Set) appendWatched(fds []unix.PollFd) (_ []unix.PollFd, open bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return appendPollFds(fds, s.watched), s.watched != nil
}

// Forget takes a descriptor out, as must be done before it is closed.
func (s *Set) Forget(fd int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, known := s.watched[fd]; known {
		delete(s.watched, fd)
		s.control(unix.EPOLL_CTL_DEL, fd, 0)
	}
}

// Ready passes on the descriptors that have events now, whoever watches them, and reports whether there may be more.
func (s *Set) Ready(handle func(fd int, events Events)) (more bool) {
	if s.refusal.Load() != nil {
		s.polled, _ = s.appendWatched(s.polled[:0])
		pollNow(s.polled, handle)
		return false
	}
	n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(s.epoll), uintptr(unsafe.Pointer(&s.ready)), uintptr(len(s.ready)), 0, 0, 0)
	if errno != 0 {
		if errno != unix.EINTR {
			s.degrade(os.NewSyscallError("epoll_pwait", errno))
		}
		return true
	}
	for _, e := range s.ready[:n] {
		var events Events
		if e.Events&^unix.EPOLLOUT != 0 {
			events |= Readable
		}
		if e.Events&^unix.EPOLLIN != 0 {
			events |= Writable
		}
		handle(int(e.Fd), events)
	}
	return int(n) == len(s.ready)
}

// Run calls turn after every new event, and again while it reports true, until the Set is closed.
// An event that turn leaves unhandled may not cause another call.
func (s *Set) Run(turn func() bool) {
	work := func(uintptr) (done bool) {
		s.work(turn)
		return false
	}
	interrupted := s.raw.Read(work)
	fds, open := s.appendWatched(nil)
	if !open {
		return
	}
	s.degrade(interrupted)
	if s.Degraded != nil {
		s.Degraded(*s.refusal.Load())
	}
	for open {
		work(0)
		fds, open = s.appendWatched(fds[:0])
		pollFor(fds, tick)
	}
}

// WakeBy sees that there is an event by the deadline. A timer set earlier is left to fire, because most
// deadlines recede and a needless wake-up is cheaper than resetting it for each.
func (s *Set) WakeBy(now, deadline packet.Time) {
	if now >= s.armed || s.armed > deadline {
		s.arm(now, deadline)
	}
}

// Spare takes back a wake-up that is due by the given time, for a caller that polls until it next calls WakeBy.
func (s *Set) Spare(until packet.Time) {
	if s.armed <= until {
		s.arm(0, packet.Never)
	}
}

func (s *Set) arm(now, deadline packet.Time) {
	var spec unix.ItimerSpec // zero disarms
	if deadline != packet.Never {
		spec.Value = unix.NsecToTimespec(int64(max(deadline-now, 1)))
	}
	s.armed = deadline
	if _, _, errno := unix.RawSyscall6(unix.SYS_TIMERFD_SETTIME, uintptr(s.timer), 0, uintptr(unsafe.Pointer(&spec)), 0, 0, 0); errno != 0 {
		s.degrade(os.NewSyscallError("timerfd_settime", errno))
	}
}

// Close makes Run return. The watched descriptors stay open.
func (s *Set) Close() {
	s.mu.Lock()
	s.watched = nil
	s.mu.Unlock()
	_ = s.file.Close()
	_ = unix.Close(s.timer)
}

// Yield lets other processes have this core, since they may be the ones that are awaited.
func Yield() { _, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) }
