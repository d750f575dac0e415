// Package loop drives a packet.Machine with a real clock, a UDP socket and any further Carriers.
package loop

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/transport/poll"
	"github.com/braid-collectives/braid/internal/transport/udp"
)

// flushesPerTurn bounds the sending between two looks at the socket, and the time that Do takes.
const flushesPerTurn = 4

// Timers wait for what has arrived to be read, up to maxBacklog datagrams, since the answers that they wait for may be
// among them. A process that is short of CPU would otherwise spend it all on asking again, and never read the answers.
const maxBacklog = 4096

const none = -1 // as a descriptor

// Loop runs one Machine. Its goroutine handles datagrams and timers; Do lets others call the Machine.
type Loop struct {
	mu              lock
	conn            *udp.Conn
	out             *packet.Outbox
	machine         packet.Machine
	carriers        []Carrier
	pump            Pump // or nil
	pumped          bool // it has read something in this turn
	set             *poll.Set
	events          poll.Events // of the socket
	full            int         // the descriptor of a socket that has no room to send, or none
	origin          time.Time
	now             packet.Time
	stale           bool // now was read before the batch that is coming in, and the process may have slept since
	receive         func(packet.Path, []byte)
	received, bytes int // in this turn
	backlog         int // datagrams read since there were none left, or since the timers ran
	spinner         spinner
	linger          *linger
	gauge           *gauge
	wakeups         wakeups
	bulkUntil       packet.Time
	stopped         bool
	done            chan struct{}
}

// A lock knows whether anybody is waiting for it.
type lock struct {
	sync.Mutex
	waiting atomic.Int32
}

func (l *lock) Lock() {
	if !l.TryLock() {
		l.waiting.Add(1)
		l.Mutex.Lock()
		l.waiting.Add(-1)
	}
}

// Contended tells a caller that has the Loop whether another is waiting for it.
func (l *Loop) Contended() bool { return l.mu.waiting.Load() > 0 }

// Start runs a Machine that writes to out. Earlier carriers have the first choice of what is sent.
// The Loop owns conn and the carriers from here on, even if it fails.
func Start(conn *udp.Conn, out *packet.Outbox, machine packet.Machine, carriers ...Carrier) (*Loop, error) {
	return StartFrom(time.Now(), conn, out, machine, carriers...)
}

// StartFrom is Start with the origin of the Machine's clock, for Machines that compare their times.
func StartFrom(origin time.Time, conn *udp.Conn, out *packet.Outbox, machine packet.Machine, carriers ...Carrier) (*Loop, error) {
	l := &Loop{conn: conn, carriers: carriers, out: out, machine: machine, full: none, origin: origin, done: make(chan struct{})}
	l.receive = func(from packet.Path, datagram []byte) {
		if l.stale {
			l.now = time.Since(l.origin)
			l.stale = false
		}
		l.received++
		l.bytes += len(datagram)
		machine.Receive(l.now, from, datagram)
	}
	if err := l.open(); err != nil {
		l.close()
		return nil, err
	}
	go func() {
		defer close(l.done)
		l.set.Run(l.turn)
	}()
	go pulse(l.done)
	return l, nil
}

func (l *Loop) open() (err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.set, err = poll.New(); err != nil {
		return err
	}
	l.set.Degraded = func(why error) {
		l.conn.Log().Warn("cannot wait by epoll; polling every millisecond instead", "error", why)
	}
	l.events = poll.Readable
	err = l.set.Watch(l.conn.FD(), l.events)
	for i := 0; err == nil && i < len(l.carriers); i++ {
		err = l.carriers[i].Open(l.set, l.Do)
	}
	if err != nil {
		l.stopped = true
		l.set.Close()
	}
	return err
}

// turn does one batch of work, and reports whether there may be more at once.
func (l *Loop) turn() (more bool) {
	l.mu.Mutex.Lock() // a caller that spins does this work itself, and need not give way
	defer l.mu.Unlock()
	if l.stopped {
		return false
	}
	began := time.Since(l.origin)
	l.now = began
	l.wakeups.wake(l.now)
	l.received, l.bytes = 0, 0
	more = l.read()
	more = l.send() || more
	if l.bytes > bulkTurn {
		l.bulkUntil = l.now + bulkFor
		more = l.gauge != nil && l.gauge.count(began, time.Since(l.origin)) || more
	}
	if l.linger != nil {
		more = l.lingers(more) || more
	}
	more = more || l.givesWay()
	if !more {
		l.doze()
	}
	return more
}

// send runs the timers that are due and transmits, and reports whether it stopped with work left.
// While the socket is full the Machine's data stays with the Machine, where results can still overtake it.
func (l *Loop) send() (more bool) {
	if (l.backlog == 0 || l.backlog >= maxBacklog) && l.now >= l.machine.Deadline() {
		l.backlog = 0
		l.machine.Expire(l.now)
	}
	blocked := l.full != none && l.write()
	if blocked {
		l.pumpOut()
	}
	for i := 0; !blocked && (i == 0 || more && i < flushesPerTurn); i++ {
		more = l.machine.Transmit(l.now)
		blocked = l.write()
		more = l.pumpOut() || more
	}
	if blocked {
		l.awaitRoom(l.conn.Full())
	} else {
		l.awaitRoom(none)
	}
	return more && !blocked
}

// Do calls f with the Machine to itself, and sends what that causes. After Stop it still calls f.
func (l *Loop) Do(f func(now packet.Time)) { l.Spin(f, func() bool { return true }) }

// handBack leaves the rest to the Loop's goroutine.
func (l *Loop) handBack(more bool) {
	if more {
		l.set.WakeBy(l.now, l.now)
	} else {
		l.doze()
	}
}

// watch turns one of the socket's events on or off.
func (l *Loop) watch(event poll.Events, on bool) {
	if on != (l.events&event != 0) {
		l.events ^= event
		_ = l.set.Watch(l.conn.FD(), l.events) // it fails only after Stop
	}
}

// awaitRoom asks for an event when a socket can send again, in place of any that was awaited before.
func (l *Loop) awaitRoom(fd int) {
	if fd == l.full {
		return
	}
	main := l.conn.FD()
	if l.full != none && l.full != main {
		l.set.Forget(l.full)
	}
	if fd != none && fd != main {
		_ = l.set.Watch(fd, poll.Writable) // it fails only after Stop
	}
	l.full = fd
	l.watch(poll.Writable, fd == main)
}

// Stop ends the goroutine, and closes the socket and the carriers. It is called once.
func (l *Loop) Stop() {
	l.mu.Lock()
	l.stopped = true
	l.mu.Unlock()
	l.set.Close()
	<-l.done
	l.close()
}

func (l *Loop) close() {
	if l.pump != nil {
		defer l.pump.Close() // after the carriers, which accept its connections
	}
	for _, c := range l.carriers {
		c.Close()
	}
	l.conn.Close()
}
