// Package stream gives hops' streams their TCP connections, and moves the bytes.
//
// What the bytes mean is package hop's business. Payloads go from where they lie to the kernel and back with no copy
// between, and when one core is not enough, the connections are served by several.
package stream

import (
	"context"
	"log/slog"
	"net/netip"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/braid-collectives/braid/internal/proto/hop"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/transport/poll"
	"github.com/braid-collectives/braid/wire"
)

const (
	// maxConnections bounds those of a Carrier, as does its share of a quarter of the limit on open files. Hops do
	// without the rest.
	maxConnections = 16384
	// readRounds is how often a connection is read in one turn: for a preamble, and then for a frame or two.
	readRounds = 3
)

// Options configure a Carrier.
type Options struct {
	// Accept returns the Stream for a connection that has shown a key, or nil. It is called under the loop's lock.
	Accept func(now packet.Time, key wire.Key, from wire.Sender, opening *wire.Opening) *hop.Stream
	// TrafficClass is IP's, unless a Stream has another.
	TrafficClass int
	// Cores is how many may serve the connections at once.
	Cores int
	// Siblings is how many other Carriers share the process's open files with this one.
	Siblings int
	// Lend has the kernel lend the pages of a result to all its connections. It is ignored with several cores, and is
	// only for a Go program, since splice raises SIGPIPE.
	Lend bool
	Log  *slog.Logger
}

// Carrier implements loop.Pump. Apart from Serve and Close, its methods are called under the loop's lock.
type Carrier struct {
	Options
	limit  int
	set    *poll.Set
	do     func(func(now packet.Time))
	crew   *crew
	copier *copier // nil unless it may Lend

	ctx     context.Context // ends the goroutines that dial
	cancel  context.CancelFunc
	dialing sync.WaitGroup
	opened  chan struct{}

	conns  map[*hop.Stream]*conn
	byFD   map[int]*conn
	woken  []*conn // those with something to write, and maybe room
	batch  []*conn // those that the crew is serving
	now    packet.Time
	onRead func(int)
	onSend func(int)
}

// New returns a Carrier with no connection.
func New(o Options) *Carrier {
	c := &Carrier{
		Options: o, limit: maxConnections, crew: newCrew(o.Cores), opened: make(chan struct{}),
		conns: map[*hop.Stream]*conn{}, byFD: map[int]*conn{},
	}
	if files := new(unix.Rlimit); unix.Getrlimit(unix.RLIMIT_NOFILE, files) == nil {
		c.limit = int(min(maxConnections, files.Cur/4/uint64(1+o.Siblings)))
	}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.onRead = func(i int) { c.batch[i].read() }
	c.onSend = func(i int) { c.batch[i].write(c.now, c.copier) }
	if o.Lend && o.Cores < 2 { // the connections share the copier
		c.copier = new(copier)
	}
	return c
}

// Sockets returns the Carrier as the hops of a Machine with the given key use it.
func (c *Carrier) Sockets(key wire.Key) hop.Sockets { return sockets{c, key} }

type sockets struct {
	*Carrier
	key wire.Key
}

func (s sockets) Dial(stream *hop.Stream, to netip.AddrPort, self wire.Sender, opening wire.Opening) {
	s.dial(stream, to, s.key, self, opening)
}

func (s sockets) Wake(stream *hop.Stream) {
	if n := s.conns[stream]; n != nil && !n.full {
		s.wake(n)
	}
}

func (s sockets) Hangup(stream *hop.Stream) {
	n := s.conns[stream]
	if n == nil {
		return
	}
	delete(s.conns, stream)
	if n.fd != none {
		delete(s.byFD, n.fd)
		s.set.Forget(n.fd)
	}
	n.close()
}

func (c *Carrier) wake(n *conn) {
	if !n.woken {
		n.woken = true
		c.woken = append(c.woken, n)
	}
}

// Open implements loop.Pump.
func (c *Carrier) Open(set *poll.Set, do func(func(now packet.Time))) {
	c.set, c.do = set, do
	close(c.opened)
}

// Read implements loop.Pump.
func (c *Carrier) Read(now packet.Time) (bytes int, more bool) {
	if len(c.byFD) == 0 {
		return 0, false
	}
	c.batch = c.batch[:0]
	more = c.set.Ready(func(fd int, events poll.Events) {
		n := c.byFD[fd]
		if n != nil && events&poll.Writable != 0 && n.full {
			c.wake(n)
		}
		if n != nil && events&poll.Readable != 0 {
			c.batch = append(c.batch, n)
		}
	})
	more = more || len(c.woken) > 0
	for round := 0; round < readRounds && len(c.batch) > 0; round++ {
		c.crew.each(len(c.batch), c.onRead, func(i int) { bytes += c.deliver(now, c.batch[i]) })
		c.batch = slices.DeleteFunc(c.batch, func(n *conn) bool { return n.fd == none || n.drained })
	}
	return bytes, more || len(c.batch) > 0
}

func (c *Carrier) deliver(now packet.Time, n *conn) (bytes int) {
	if n.fd == none { // an earlier frame has ended its hop
		return 0
	}
	err := n.err
	if n.moved > 0 {
		err = n.stream.Deliver(now)
	}
	if err != nil {
		c.lose(now, n, err)
	}
	return n.moved
}

func (c *Carrier) lose(now packet.Time, n *conn, why error) {
	c.Log.Debug("stream ended", "with", n.far, "error", why)
	n.stream.Lost(now)
}

// Write implements loop.Pump.
func (c *Carrier) Write(now packet.Time) (more bool) {
	if len(c.woken) == 0 {
		return false
	}
	c.batch, c.woken = c.woken, c.batch[:0]
	c.now = now
	for _, n := range c.batch {
		n.woken = false
		n.mark(c.TrafficClass)
	}
	c.crew.each(len(c.batch), c.onSend, func(i int) { more = c.wrote(now, c.batch[i]) || more })
	return more
}

// wrote reports whether the Machine may now have more to send.
func (c *Carrier) wrote(now packet.Time, n *conn) bool {
	switch {
	case n.fd == none:
		return false
	case n.err != nil:
		c.lose(now, n, n.err)
		return true
	}
	events := poll.Readable
	if pending := n.stream.Wrote(n.moved); n.full {
		events |= poll.Writable
	} else if pending {
		c.wake(n)
	}
	_ = c.set.Watch(n.fd, events) // it fails only after Stop
	return n.woken || n.moved > 2*wire.PreambleLen
}

// Close implements loop.Pump.
func (c *Carrier) Close() {
	c.cancel()
	c.dialing.Wait()
	c.crew.dismiss()
	if c.copier != nil {
		c.copier.close()
	}
	for _, n := range c.conns {
		n.close()
	}
	clear(c.conns)
}
