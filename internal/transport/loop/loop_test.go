package loop

import (
	"log/slog"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/transport/poll"
	"github.com/braid-collectives/braid/internal/transport/udp"
)

// A flood is a Carrier that brings one datagram in each read, while it has any.
type flood struct{ left int }

func (f *flood) Read(_ packet.Time, handle func(packet.Path, []byte)) bool {
	if f.left > 0 {
		f.left--
		handle(packet.Path{}, nil)
	}
	return f.left > 0
}

func (*flood) Open(*poll.Set, func(func(packet.Time))) error { return nil }
func (*flood) Send(packet.Time, packet.Run) bool             { return false }
func (*flood) Flush(packet.Time)                             {}
func (*flood) Doze(packet.Time) packet.Time                  { return packet.Never }
func (*flood) Close()                                        {}

// A waiter has one timer, and tells how many datagrams it had when that ran.
type waiter struct {
	received int
	due      packet.Time
	expired  chan int
}

func (w *waiter) Receive(packet.Time, packet.Path, []byte) { w.received++ }
func (w *waiter) Transmit(packet.Time) bool                { return false }
func (w *waiter) Deadline() packet.Time                    { return w.due }

func (w *waiter) Expire(packet.Time) {
	w.due = packet.Never
	w.expired <- w.received
}

func start(t *testing.T) (*Loop, *waiter, *flood) {
	conn, err := udp.Listen(netip.AddrPortFrom(udp.Localhost, 0), udp.Options{Log: slog.Default()})
	require.NoError(t, err)
	w, f := &waiter{due: packet.Never, expired: make(chan int, 1)}, new(flood)
	l, err := Start(conn, packet.NewOutbox(), w, f)
	require.NoError(t, err)
	t.Cleanup(l.Stop)
	return l, w, f
}

func TestTimersWaitForWhatHasArrivedButNotForEver(t *testing.T) {
	for waiting, read := range map[int]int{0: 0, 300: 300, 3 * maxBacklog: maxBacklog} {
		l, w, f := start(t)
		l.Do(func(now packet.Time) { w.due, f.left = now, waiting })
		require.Equal(t, read, <-w.expired)
	}
}

func TestASpinningCallerLetsOthersIn(t *testing.T) {
	l, _, _ := start(t)
	for deadline, seen := time.Now().Add(time.Minute), false; !seen; {
		require.True(t, time.Now().Before(deadline))
		answered, over := false, make(chan struct{})
		l.Spin(func(packet.Time) {
			l.spinner = spinner{}
			go func() {
				defer close(over)
				l.Do(func(packet.Time) { answered = true })
			}()
		}, func() bool { seen = answered; return answered })
		<-over
	}
}

// A dawdler is a Carrier whose process loses its core just before it finds a datagram.
type dawdler struct {
	flood
	origin  time.Time
	arrived packet.Time
}

func (d *dawdler) Read(now packet.Time, handle func(packet.Path, []byte)) bool {
	if d.left > 0 {
		time.Sleep(time.Millisecond)
		d.arrived = time.Since(d.origin)
	}
	return d.flood.Read(now, handle)
}

// A stamper tells the time that it is given with a datagram.
type stamper struct {
	waiter
	at chan packet.Time
}

func (s *stamper) Receive(now packet.Time, _ packet.Path, _ []byte) { s.at <- now }

// A round trip that reads too short passes for the path's own, and all later ones for a queue.
func TestNoDatagramIsTimedBeforeItArrived(t *testing.T) {
	conn, err := udp.Listen(netip.AddrPortFrom(udp.Localhost, 0), udp.Options{Log: slog.Default()})
	require.NoError(t, err)
	s, d := &stamper{waiter{due: packet.Never}, make(chan packet.Time, 1)}, &dawdler{origin: time.Now()}
	l, err := StartFrom(d.origin, conn, packet.NewOutbox(), s, d)
	require.NoError(t, err)
	defer l.Stop()
	l.Do(func(now packet.Time) {
		d.left = 1
		l.set.WakeBy(now, now)
	})
	at := <-s.at
	require.GreaterOrEqual(t, at, d.arrived)
}
