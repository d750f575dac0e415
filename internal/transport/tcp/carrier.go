// Package tcp carries datagrams over TCP, to the addresses that UDP does not reach.
//
// A process listens on the TCP port that has its UDP port's number, so both have one address. It sends on
// connections that it has dialled, and so only to whoever holds that address; on one that it has accepted it
// just answers requests. The protocol above stays as it is: what a broken connection loses, hops send again.
package tcp

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/transport/poll"
	"github.com/braid-collectives/braid/wire"
)

const (
	// maxConnections bounds the accepted connections, and again the dialled ones.
	maxConnections = 16384
	readBytes      = 256 << 10 // from one connection in one turn
	// answerSource, as a Path's Source, stands for the accepted connection whose far end is the Path's Remote.
	answerSource = packet.MaxSources
)

// Options configure a Carrier.
type Options struct {
	Key wire.Key
	// OtherKeys, if set, returns the further keys with an id that diallers may have. It is called from any goroutine.
	OtherKeys func(wire.KeyID) []wire.Key
	Log       *slog.Logger
	// TrafficClass is IP's, of all that is sent after the greeting.
	TrafficClass int
	// Directory makes a Carrier that only answers Lookups.
	Directory bool
	// Fits, if set, is asked whether there is memory for so many connections, and is told when there are fewer.
	Fits func(connections int) bool
	// Always reports whether TCP is used for an address without trying UDP. Nil means for none.
	Always func(netip.AddrPort) bool
	// Via, if set, returns the address to dial for a process's own.
	Via func(netip.AddrPort) netip.AddrPort
	// Streams, if set, is given each connection that asks for frames, with the key that it has shown. It is called from
	// any goroutine, and the socket is closed when it returns.
	Streams func(socket *net.TCPConn, key wire.Key) error
	// Refused, if set, is told of a far end with another key or wire version. It must not block.
	Refused func(error)
}

// Carrier implements loop.Carrier. Apart from Close, its methods are called under the loop's lock.
type Carrier struct {
	Options
	listener *net.TCPListener
	port     uint16
	limit    int // of connections, each way
	most     int // the limit while memory is not short
	set      *poll.Set
	do       func(func(now packet.Time))

	ctx        context.Context // ends the goroutines, which accept, dial and greet
	cancel     context.CancelFunc
	goroutines sync.WaitGroup

	conns    map[int]*conn            // by descriptor
	accepted map[netip.AddrPort]*conn // by far end
	dials    map[netip.AddrPort]*dial
	staged   []*conn // those with something for Flush
	space    []byte  // that all connections read into
	sweepAt  packet.Time
	warned   bool
	shortage error
}

// Listen returns a Carrier for the process whose UDP socket is bound to addr.
func Listen(addr netip.AddrPort, o Options) (*Carrier, error) {
	network := "tcp"
	if addr.Addr().Is4() {
		network = "tcp4"
	}
	listener, err := net.ListenTCP(network, net.TCPAddrFromAddrPort(addr))
	if err != nil {
		return nil, err
	}
	c := &Carrier{
		Options: o, listener: listener, port: addrOf(listener.Addr()).Port(), limit: maxConnections, sweepAt: packet.Never,
		conns: map[int]*conn{}, accepted: map[netip.AddrPort]*conn{}, dials: map[netip.AddrPort]*dial{},
	}
	if files := new(unix.Rlimit); unix.Getrlimit(unix.RLIMIT_NOFILE, files) == nil {
		c.limit = int(min(maxConnections, files.Cur/4)) // the rest are the program's own
	}
	c.most = c.limit
	c.ctx, c.cancel = context.WithCancel(context.Background())
	return c, nil
}

func addrOf(a net.Addr) netip.AddrPort {
	tcp, _ := a.(*net.TCPAddr)
	return netip.AddrPortFrom(tcp.AddrPort().Addr().Unmap(), tcp.AddrPort().Port())
}

// Open implements loop.Carrier.
func (c *Carrier) Open(set *poll.Set, do func(func(now packet.Time))) error {
	c.set, c.do = set, do
	c.goroutines.Go(c.accept)
	return nil
}

// adopt takes a greeted connection's socket out of Go's poller, and into the loop's.
func (c *Carrier) adopt(n *conn, from *net.TCPConn) error {
	raw, err := from.SyscallConn()
	if err != nil {
		return err
	}
	fd := none
	if closed := raw.Control(func(theirs uintptr) { fd, err = unix.FcntlInt(theirs, unix.F_DUPFD_CLOEXEC, 0) }); closed != nil {
		return closed
	} else if err != nil {
		return fmt.Errorf("duplicate a socket: %w", err)
	}
	if err := c.set.Watch(fd, poll.Readable); err != nil {
		_ = unix.Close(fd)
		return fmt.Errorf("watch a socket: %w", err)
	}
	if c.TrafficClass != 0 { // one of these fits the socket's family
		_ = unix.SetsockoptInt(fd, unix.IPPROTO_IP, unix.IP_TOS, c.TrafficClass)
		_ = unix.SetsockoptInt(fd, unix.IPPROTO_IPV6, unix.IPV6_TCLASS, c.TrafficClass)
	}
	n.fd, c.conns[fd] = fd, n
	if c.space == nil {
		c.space = make([]byte, readBytes)
	}
	if c.Directory {
		n.confine()
	}
	c.fit()
	return nil
}

// fit sets aside memory for one more connection. If there is none, the next takes the place of an old one.
func (c *Carrier) fit() {
	switch {
	case c.Fits == nil:
	case c.Fits(len(c.conns) + 1):
		c.limit = c.most
	default:
		c.limit = max(1, len(c.conns))
	}
}

// hangUp closes a connection, and forgets all about it.
func (c *Carrier) hangUp(n *conn) {
	if n.fd != none {
		c.set.Forget(n.fd)
		_ = unix.Close(n.fd)
		delete(c.conns, n.fd)
	}
	if c.accepted[n.far] == n {
		delete(c.accepted, n.far)
	} else if d := c.dials[n.far]; d != nil && &d.conn == n {
		d.giveUp()
		delete(c.dials, n.far)
	}
	n.fd = none
	c.fit()
}

// Read implements loop.Carrier.
func (c *Carrier) Read(now packet.Time, handle func(from packet.Path, datagram []byte)) (more bool) {
	if now >= c.sweepAt {
		c.sweep(now)
	}
	if len(c.conns) == 0 {
		return false
	}
	return c.set.Ready(func(fd int, events poll.Events) {
		if n := c.conns[fd]; n != nil && events&poll.Writable != 0 {
			c.write(n)
		}
		if n := c.conns[fd]; n != nil && events&poll.Readable != 0 {
			more = c.read(now, n, handle) || more
		}
	}) || more
}

func (c *Carrier) read(now packet.Time, n *conn, handle func(packet.Path, []byte)) (more bool) {
	unasked := false // the far end, which dialled us, has sent more than requests
	more, err := n.read(c.space, func(datagram []byte) {
		switch kind, _, _ := wire.Peek(datagram); {
		case c.Directory && !isLookup(datagram):
		case !n.main.IsValid():
			handle(packet.Path{Remote: n.far}, datagram)
		case kind.Request():
			handle(packet.Path{Remote: n.far, Source: answerSource}, datagram)
		default:
			unasked = true
			handle(packet.Path{Remote: n.main}, datagram)
		}
	})
	n.heardAt = now
	if err != nil {
		c.Log.Debug("tcp: connection ended", "with", n.far, "error", err)
		c.hangUp(n)
		return false
	}
	if unasked {
		c.reciprocate(now, n.main)
	}
	return more
}

func isLookup(datagram []byte) bool {
	if kind, _, _ := wire.Peek(datagram); !kind.Request() {
		return false
	}
	h, _ := wire.ParseHandshake(datagram)
	_, is := h.Message.(*wire.Lookup)
	return is
}

// Send implements loop.Carrier.
func (c *Carrier) Send(now packet.Time, r packet.Run) (taken bool) {
	var n *conn
	if r.Path.Source == answerSource {
		n, taken = c.accepted[r.Path.Remote], true
	} else {
		n, taken = c.connFor(now, r)
	}
	if n != nil && n.stage(r) {
		c.staged = append(c.staged, n)
	}
	return taken
}

// Flush implements loop.Carrier.
func (c *Carrier) Flush(packet.Time) {
	for _, n := range c.staged {
		c.write(n)
	}
	clear(c.staged)
	c.staged = c.staged[:0]
}

func (c *Carrier) write(n *conn) {
	events := poll.Readable
	err := n.write()
	if n.backlog.Len() > 0 {
		events |= poll.Writable
	}
	if n.fd != none && (err != nil || c.set.Watch(n.fd, events) != nil) {
		c.hangUp(n)
	}
}

// Doze implements loop.Carrier.
func (c *Carrier) Doze(packet.Time) packet.Time { return c.sweepAt }

// Close implements loop.Carrier.
func (c *Carrier) Close() {
	c.cancel()
	_ = c.listener.Close()
	c.goroutines.Wait()
	for fd := range c.conns {
		_ = unix.Close(fd)
	}
	clear(c.conns)
}
