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
	"log/slog"
	"net"
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/braid-collectives/braid/internal/proto/join"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/transport/poll"
	"github.com/braid-collectives/braid/wire"
)

// answerSource, as a Path's Source, stands for the accepted connection whose far end is the Path's Remote.
const answerSource = packet.MaxSources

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

func (o *Options) role() role {
	switch {
	case o.Hub != nil:
		return hubRole
	case o.Directory:
		return directoryRole
	}
	return rankRole
}

func (o *Options) keys(id wire.KeyID) []wire.Key {
	if o.OtherKeys == nil {
		return []wire.Key{o.Key}
	}
	return append([]wire.Key{o.Key}, o.OtherKeys(id)...)
}

func (o *Options) always(addr netip.AddrPort) bool { return o.Always != nil && o.Always(addr) }

// Carrier implements loop.Carrier. It hands each run and each frame to the part that it is for. Apart from Close, its
// methods are called under the loop's lock.
type Carrier struct {
	Options // of which Fits and Streams may be set until Open

	background background
	quota      quota
	sockets    sockets
	listener   listener
	fallback   fallback
	notice     notice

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
	socket, err := net.ListenTCP(network, net.TCPAddrFromAddrPort(addr))
	if err != nil {
		return nil, err
	}
	var files unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &files) != nil {
		files.Cur = unix.RLIM_INFINITY
	}

	c := &Carrier{Options: o, notice: notice{log: o.Log}}
	c.background.ctx, c.background.cancel = context.WithCancel(context.Background())
	c.quota = newQuota(&c.Options, files.Cur)
	c.sockets = sockets{options: &c.Options, background: &c.background, quota: &c.quota, conns: map[int]*conn{}}
	if o.Hub != nil {
		c.hub = makeHub(&c.Options, &c.background, &c.quota, &c.sockets)
	}
	c.listener = listener{
		options: &c.Options, background: &c.background, quota: &c.quota, sockets: &c.sockets, hub: c.hub,
		socket: socket, accepted: map[netip.AddrPort]*conn{},
	}
	c.fallback = fallback{
		options: &c.Options, port: addrOf(socket.Addr()).Port(), dialler: &c.sockets, quota: &c.quota, notice: &c.notice,
		dials: map[netip.AddrPort]*dial{}, sweepAt: packet.Never,
	}
	return c, nil
}

// TunnelTo lets a rank's Carrier use tunnels. It is called before Open.
func (c *Carrier) TunnelTo(s Switches) {
	c.tunnels = &tunnels{Switches: s, key: c.Key, sockets: &c.sockets, notice: &c.notice, all: map[netip.AddrPort]*tunnel{}, tickAt: packet.Never}
	c.mail = &mail{tunnels: c.tunnels, sockets: &c.sockets, log: c.Log, routes: map[wire.Nonce]*tunnel{}}
}

// Open implements loop.Carrier.
func (c *Carrier) Open(set *poll.Set, do func(func(now packet.Time))) error {
	c.sockets.set, c.background.do = set, do
	c.background.goroutines.Go(c.listener.accept)
	return nil
}

// Read implements loop.Carrier.
func (c *Carrier) Read(now packet.Time, handle func(from packet.Path, datagram []byte)) (more bool) {
	if now >= c.fallback.sweepAt {
		c.fallback.sweep(now)
	}
	if c.tunnels != nil && now >= c.tunnels.tickAt {
		c.tunnels.tick(now)
	}
	if len(c.sockets.conns) == 0 {
		return false
	}
	return c.sockets.set.Ready(func(fd int, events poll.Events) {
		if n := c.sockets.conns[fd]; n != nil && events&poll.Writable != 0 {
			c.sockets.write(n)
		}
		if n := c.sockets.conns[fd]; n != nil && events&poll.Readable != 0 {
			more = c.read(now, n, handle) || more
		}
	}) || more
}

func (c *Carrier) read(now packet.Time, n *conn, handle func(packet.Path, []byte)) (more bool) {
	unasked := false // the far end, which dialled us, has sent more than requests
	more, err := n.read(c.sockets.space, func(f frame) {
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
		c.sockets.flush() // what it has forwarded lies in space
	}
	n.heardAt = now
	if err != nil {
		c.Log.Debug("tcp: connection ended", "with", n.far, "error", err)
		c.sockets.hangUp(n)
		return false
	}
	if unasked {
		c.fallback.reciprocate(now, n.main)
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
		if g := c.hub.guests[r.Path.Remote]; g != nil {
			c.hub.stage(g.conn, f)
		}
		return true
	}
	var n *conn
	if r.Path.Source == answerSource {
		n, taken = c.listener.accepted[r.Path.Remote], true
	} else if c.tunnels != nil {
		if owner, is := join.MailboxOwner(r.Path.Remote.Addr()); is {
			c.mail.send(now, owner, r)
			return true
		}
		n, taken = c.tunnels.connFor(now, r.Path.Remote)
	}
	if !taken {
		n, taken = c.fallback.connFor(now, r)
	}
	if n != nil {
		c.sockets.stage(n, f)
	}
	return taken
}

// Flush implements loop.Carrier.
func (c *Carrier) Flush(packet.Time) { c.sockets.flush() }

// Doze implements loop.Carrier.
func (c *Carrier) Doze(packet.Time) packet.Time {
	if c.tunnels != nil {
		return min(c.fallback.sweepAt, c.tunnels.tickAt)
	}
	return c.fallback.sweepAt
}

// Close implements loop.Carrier.
func (c *Carrier) Close() {
	c.background.cancel()
	_ = c.listener.socket.Close()
	c.background.goroutines.Wait()
	c.sockets.close()
}

// Silent is told whenever an address is asked again that has answered nothing since the given time. A mailbox, which
// may be this process's own, makes it keep tunnels to all switches for some seconds.
func (c *Carrier) Silent(now packet.Time, addr netip.AddrPort, since packet.Time) {
	owner, isMailbox := join.MailboxOwner(addr.Addr())
	switch {
	case isMailbox && c.mail != nil:
		c.mail.silent(now, owner, since)
	case isMailbox || now-since < dialAfter:
	case c.tunnels != nil && c.tunnels.Has(addr):
		c.tunnels.silent(now, addr, since)
	case !c.OnlyTunnels:
		c.fallback.silent(now, addr, since)
	}
}

// Crawls is told again and again of an address that answers over UDP, but gets next to no data that way.
func (c *Carrier) Crawls(now packet.Time, addr netip.AddrPort) {
	switch {
	case c.Carries(addr):
	case c.tunnels != nil && c.tunnels.Has(addr):
		c.tunnels.crawls(now, addr)
	case !c.OnlyTunnels:
		c.fallback.crawls(now, addr)
	}
}

// Carries reports whether an address's datagrams go by TCP: those of a rank, of a switch that is tunnelled to, or of a mailbox.
func (c *Carrier) Carries(addr netip.AddrPort) bool {
	return c.fallback.carries(addr) || c.Forwards(addr) || c.tunnels != nil && c.tunnels.carries(addr)
}

// Forwards reports whether the rank whose hop has an address is reached only by way of a switch.
func (c *Carrier) Forwards(addr netip.AddrPort) bool { return c.mail != nil && join.IsMailbox(addr) }

// Shortage returns why a connection could not be had for want of descriptors, if that has ever happened.
func (c *Carrier) Shortage() error { return c.quota.shortage }
