package poll

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"
)

func appendPollFds(fds []unix.PollFd, watched map[int]Events) []unix.PollFd {
	for fd, events := range watched {
		p := unix.PollFd{Fd: int32(fd)}
		if events&Readable != 0 {
			p.Events |= unix.POLLIN
		}
		if events&Writable != 0 {
			p.Events |= unix.POLLOUT
		}
		if events != 0 {
			fds = append(fds, p)
		}
	}
	return fds
}

// pollFor waits for an event, or until the limit. If poll(2) fails, it pauses and has all events happen:
// no watched descriptor blocks, so trying one in vain does no harm.
func pollFor(fds []unix.PollFd, limit time.Duration) {
	_, err := unix.Poll(fds, int((limit + time.Millisecond - 1).Milliseconds()))
	if err == nil {
		return
	}
	if !errors.Is(err, unix.EINTR) {
		time.Sleep(min(limit, time.Millisecond))
	}
	for i := range fds {
		fds[i].Revents = fds[i].Events
	}
}

// pollNow passes on the descriptors that have events now.
func pollNow(fds []unix.PollFd, handle func(fd int, events Events)) {
	pollFor(fds, 0)
	for _, p := range fds {
		var events Events
		if p.Revents&^unix.POLLOUT != 0 {
			events |= Readable
		}
		if p.Revents&^unix.POLLIN != 0 {
			events |= Writable
		}
		if events != 0 {
			handle(int(p.Fd), events)
		}
	}
}
