// Package tcp carries datagrams over TCP, to the addresses that UDP does not reach.
//
// A process listens on the TCP port that has its UDP port's number, so both have one address. It sends on
// connections that it has dialled, and so only to whoever holds that address; on one that it has accepted it
// just answers requests. The protocol above stays as it is: what a broken connection loses, hops send again.
//
// A rank that nothing can be sent to dials a tunnel to each switch, on which both ends send. It carries the rank's
// datagrams with that switch if UDP does not, and those for other ranks' mailboxes, which the switch forwards.
package tcp

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/braid-collectives/braid/internal/proto/join"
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
	// Hub, if set, makes a Directory take tunnels too.
	Hub *Hub
	// OnlyTunnels keeps a rank from falling back on TCP to anything but its switches.
	OnlyTunnels bool
	// Fits, if set, is asked whether there is memory for so many connections of 4 KiB, and is told when there are
	// fewer. A tunnel counts as several, and as more while it has a backlog.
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

	tunnels *tunnels // nil unless it is a rank's that may use them
	mail    *mail    // likewise
	hub     *hub     // nil unless it is a switch's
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
	if o.Hub != nil {
		c.hub = &hub{Hub: *o.Hub, c: c, guests: map[*guest]struct{}{}, boxes: map[mailbox][]*guest{}}
	}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	return c, nil
}

// TunnelTo lets a rank's Carrier use tunnels. It is called before Open.
func (c *Carrier) TunnelTo(s Switches) {
	c.tunnels = &tunnels{Switches: s, c: c, all: map[netip.AddrPort]*tunnel{}, tickAt: packet.Never}
	c.mail = &mail{tunnels: c.tunnels, routes: map[wire.Nonce]*tunnel{}}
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
	c.fit()
	return nil
}

// fit sets aside memory for one more connection. If there is none, the next takes the place of an old one.
func (c *Carrier) fit() {
	switch {
	case c.Fits == nil:
	case c.fits():
		c.limit = c.most
	default:
		c.limit = max(1, len(c.conns))
	}
}

func (c *Carrier) fits() bool {
	n := len(c.conns) + 1
	if c.hub != nil {
		n += (c.hub.held + guestBytes + connectionBytes - 1) / connectionBytes
	}
	return c.Fits == nil || c.Fits(n)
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
	if n.guest != nil {
		c.hub.leave(n.guest)
	} else if n.tunnel != nil {
		n.tunnel.chosen = false
	}
	c.fit()
}

// Read implements loop.Carrier.
func (c *Carrier) Read(now packet.Time, handle func(from packet.Path, datagram []byte)) (more bool) {
	if now >= c.sweepAt {
		c.sweep(now)
	}
	if c.tunnels != nil && now >= c.tunnels.tickAt {
		c.tunnels.tick(now)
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
	more, err := n.read(c.space, func(f frame) {
		switch {
		case n.guest != nil:
			c.hub.receive(n.guest, f, handle)
		case n.tunnel != nil:
			c.fromTunnel(now, n.tunnel, f, handle)
		case !f.addressed:
			unasked = c.deliver(n, f, handle) || unasked
		}
	})
	if n.guest != nil {
		c.Flush(now) // what it has forwarded lies in space
	}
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

func (c *Carrier) deliver(n *conn, f frame, handle func(packet.Path, []byte)) (unasked bool) {
	for datagram := range f.datagrams {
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
	}
	return unasked
}

func (c *Carrier) fromTunnel(now packet.Time, t *tunnel, f frame, handle func(packet.Path, []byte)) {
	t.heard(now, f)
	from := packet.Path{Remote: t.conn.far}
	if f.addressed && f.nonce == 0 {
		return
	} else if f.addressed {
		c.mail.heard(f.nonce, t)
		from.Remote = join.Mailbox(f.nonce)
	}
	for datagram := range f.datagrams {
		handle(from, datagram)
	}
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
	f := frame{segment: r.Segment, bytes: r.Bytes}
	if c.hub != nil && Tunnelled(r.Path) {
		if n := c.hub.connTo(r.Path.Remote); n != nil {
			c.hub.stage(n, f)
		}
		return true
	}
	var n *conn
	if r.Path.Source == answerSource {
		n, taken = c.accepted[r.Path.Remote], true
	} else if c.tunnels != nil {
		if owner, is := join.MailboxOwner(r.Path.Remote.Addr()); is {
			c.mail.send(now, owner, r)
			return true
		}
		n, taken = c.tunnels.connFor(now, r.Path.Remote)
	}
	if !taken {
		n, taken = c.connFor(now, r)
	}
	if n != nil {
		c.stage(n, f)
	}
	return taken
}

func (c *Carrier) stage(n *conn, f frame) {
	if n.stage(f) {
		c.staged = append(c.staged, n)
	}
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
func (c *Carrier) Doze(packet.Time) packet.Time {
	if c.tunnels != nil {
		return min(c.sweepAt, c.tunnels.tickAt)
	}
	return c.sweepAt
}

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
