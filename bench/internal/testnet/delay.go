package testnet

import (
	"errors"
	"fmt"
	"math"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// tick is the least time between two passes over the lines. It bounds their CPU, and is their jitter.
	tick = 200 * time.Microsecond
	// longestWait is how long a Close may go unnoticed.
	longestWait = 50 * time.Millisecond
	chunkSize   = 1 << 20
)

// A delayLine carries frames one way between two taps, in order, and loses none.
type delayLine struct {
	from, to int
	delay    time.Duration
	held     []heldFrame // oldest first
	free     []byte      // the rest of the chunk that the newest frames are in
}

type heldFrame struct {
	due   time.Time
	bytes []byte
}

// take reads what is waiting.
func (l *delayLine) take() error {
	for {
		if len(l.free) < maxFrame {
			l.free = make([]byte, chunkSize)
		}
		size, err := unix.Read(l.from, l.free)
		if errors.Is(err, unix.EAGAIN) {
			return nil
		}
		if err != nil {
			return err
		}
		due := time.Now().Add(l.delay) // after the read, since the frame may have come during this loop
		l.held = append(l.held, heldFrame{due, l.free[:size]})
		l.free = l.free[size:]
	}
}

// deliver writes what is due, and returns the time until more is.
func (l *delayLine) deliver(now time.Time) time.Duration {
	for len(l.held) > 0 {
		if wait := l.held[0].due.Sub(now); wait > 0 {
			return wait
		}
		_, _ = unix.Write(l.to, l.held[0].bytes) // a device that is down loses the frame, as on a wire
		l.held[0] = heldFrame{}
		l.held = l.held[1:]
	}
	return math.MaxInt64
}

// delays are the long links of one network, since not every kernel has netem. Once started, the lines belong to
// one thread.
type delays struct {
	taps     []int
	lines    []*delayLine
	stopping atomic.Bool
	running  sync.WaitGroup
	failure  error
}

// join makes a port in each node, and a line each way between them.
func (d *delays) join(a, b *Node, oneWay time.Duration) error {
	err := bothWays(a, b, func(at, neighbour *Node) error {
		tap, err := at.openTap(at.Port(neighbour))
		if err == nil {
			d.taps = append(d.taps, tap)
		}
		return err
	})
	if err != nil {
		return err
	}
	ends := d.taps[len(d.taps)-2:]
	d.lines = append(d.lines, &delayLine{from: ends[0], to: ends[1], delay: oneWay}, &delayLine{from: ends[1], to: ends[0], delay: oneWay})
	return nil
}

func (d *delays) start() {
	if len(d.lines) > 0 {
		d.running.Go(func() { d.failure = d.run() })
	}
}

func (d *delays) run() error {
	// A wire does not wait for a processor, so this thread goes before the ranks. It ends with the goroutine.
	runtime.LockOSThread()
	_ = unix.Setpriority(unix.PRIO_PROCESS, unix.Gettid(), -20) // where that is refused there is more jitter
	waiting := make([]unix.PollFd, len(d.lines))
	for i, line := range d.lines {
		waiting[i] = unix.PollFd{Fd: int32(line.from), Events: unix.POLLIN}
	}
	for !d.stopping.Load() {
		if err := d.pass(waiting); err != nil && !errors.Is(err, unix.EINTR) {
			return fmt.Errorf("a long link failed: %w", err)
		}
	}
	return nil
}

func (d *delays) pass(waiting []unix.PollFd) error {
	start := time.Now()
	next := longestWait
	for _, line := range d.lines {
		next = min(next, line.deliver(start))
	}
	if rest := tick - time.Since(start); rest > 0 {
		pause := unix.NsecToTimespec(int64(rest))
		if err := unix.Nanosleep(&pause, nil); err != nil {
			return err
		}
	}
	timeout := unix.NsecToTimespec(int64(max(next-time.Since(start), 0)))
	if _, err := unix.Ppoll(waiting, &timeout, nil); err != nil {
		return err
	}
	for i, line := range d.lines {
		if waiting[i].Revents == 0 {
			continue
		}
		if err := line.take(); err != nil {
			return err
		}
	}
	return nil
}

// close may be called more than once.
func (d *delays) close() error {
	d.stopping.Store(true)
	d.running.Wait()
	err := d.failure
	for _, tap := range d.taps {
		err = errors.Join(err, unix.Close(tap))
	}
	d.taps = nil
	return err
}
