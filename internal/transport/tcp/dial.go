package tcp

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/braid-collectives/braid/internal/proto/join"
	"github.com/braid-collectives/braid/internal/proto/packet"
)

const (
	// An address that has been silent for dialAfter is dialled. Its greeting shows that the process is there
	// and running; if UDP is then still not answered, for trialFor and in trialRounds tries, TCP is chosen.
	dialAfter   = 250 * time.Millisecond
	trialFor    = 400 * time.Millisecond
	trialRounds = 3
	// A dial that is chosen and yet not answered for stuckAfter is dialled again: TCP backs off for as long
	// as an outage has lasted, and keeps to a path that is dead.
	stuckAfter = 2 * time.Second
	// A dial that is not chosen is closed once nobody has wanted it for idleFor.
	idleFor = 2 * time.Second
	// So many addresses can be on trial at once, and as many more for each that TCP was chosen for. On a machine
	// that is short of CPU all peers seem silent, and to dial them all would starve it for good.
	trialsAtOnce = 4
	// After a failure an address rests for a quarter of the time that it has been failing, within these.
	minRest, maxRest = 10 * time.Millisecond, time.Second
)

// A dial is this process's outgoing connection to an address, and whether that is used in place of UDP.
type dial struct {
	conn      conn
	giveUp    context.CancelFunc // ends the dialling
	chosen    bool               // the address's datagrams go by TCP; if not, the dial is on trial or has failed
	directory bool               // only its Lookups do
	failed    bool
	connected atomic.Bool // some kernel has answered, though its process may not have yet

	firstAt, wantedAt packet.Time
	at                packet.Time // when it was dialled, greeted or found to fail, whichever is latest
	silentSince       packet.Time // the silence that it is on trial for
	rounds            int         // of that, since the greeting
}

// connFor returns the connection for a run, and whether the run is kept from UDP.
func (c *Carrier) connFor(now packet.Time, r packet.Run) (n *conn, taken bool) {
	to := r.Path.Remote
	always := c.always(to)
	d := c.dials[to]
	if always {
		d = c.want(now, to, true)
	}
	if d == nil || !d.chosen || d.directory && !isLookup(r.Bytes) {
		return nil, always
	}
	return &d.conn, true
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
		c.try(now, addr, since)
	}
}

// try dials a silent address, and chooses TCP for it if the silence outlasts the trial.
func (c *Carrier) try(now packet.Time, addr netip.AddrPort, since packet.Time) {
	d := c.dials[addr]
	chosen := d != nil && d.chosen
	if d != nil && d.conn.fd != none && (chosen && now-max(since, d.at) >= stuckAfter || !chosen && d.silentSince != since) {
		c.hangUp(&d.conn)
	}
	if d == nil && !c.roomForTrial(now) {
		return
	}
	if d = c.want(now, addr, chosen); d == nil || d.chosen {
		return
	}
	d.silentSince = since
	if d.conn.fd == none {
		return
	}
	d.rounds++
	if d.rounds >= trialRounds && now-d.at >= trialFor {
		d.chosen = true
		c.announce("UDP gets no answer where TCP does", addr)
	}
}

// Crawls is told again and again of an address that answers over UDP, but gets next to no data that way. The process
// there is known to be running, so TCP is chosen as soon as it connects.
func (c *Carrier) Crawls(now packet.Time, addr netip.AddrPort) {
	if c.OnlyTunnels || c.Carries(addr) || c.dials[addr] == nil && !c.roomForTrial(now) {
		return
	}
	d := c.want(now, addr, false)
	if d != nil && d.conn.fd != none {
		d.chosen = true
		c.announce("UDP gets next to no data through", addr)
	}
}

// roomForTrial does not count addresses that seem to lead nowhere: they cost no CPU, and a card may have six.
func (c *Carrier) roomForTrial(now packet.Time) bool {
	room := trialsAtOnce
	for _, d := range c.dials {
		if d.chosen {
			room += trialsAtOnce
		} else if !d.failed && (d.connected.Load() || now-d.firstAt < dialAfter) {
			room--
		}
	}
	return room > 0
}

// reciprocate sends by TCP to a process that has had to do so itself.
func (c *Carrier) reciprocate(now packet.Time, addr netip.AddrPort) {
	if d := c.dials[addr]; d == nil || !d.chosen {
		if d = c.want(now, addr, true); d != nil && d.chosen && !c.always(addr) {
			c.announce("a rank does not use UDP", addr)
		}
	}
}

// announce warns of the first address that UDP is given up for.
func (c *Carrier) announce(why string, addr netip.AddrPort) {
	level := slog.LevelWarn
	if c.warned {
		level = slog.LevelDebug
	}
	c.warned = true
	c.Log.Log(c.ctx, level, why+": using the tcp transport", "with", addr)
}

// want returns the dial to an address, which it dials if need be; or nil, if there are too many.
func (c *Carrier) want(now packet.Time, addr netip.AddrPort, choose bool) *dial {
	d := c.dials[addr]
	switch {
	case d == nil && len(c.dials) >= c.limit:
		c.noteLimit()
		return nil
	case d == nil:
		d = c.startDial(now, addr, now)
	case d.failed && now-d.at >= min(max((d.at-d.firstAt)/4, minRest), maxRest):
		d = c.startDial(now, addr, d.firstAt)
	}
	d.wantedAt = now
	d.chosen = d.chosen || choose && !d.failed
	return d
}

func (c *Carrier) startDial(now packet.Time, addr netip.AddrPort, firstAt packet.Time) *dial {
	d := &dial{conn: conn{fd: none, far: addr, room: 4 * controlBacklog}, firstAt: firstAt, at: now}
	c.dials[addr] = d
	c.sweepAt = min(c.sweepAt, now+idleFor)
	via := addr
	if c.Via != nil {
		via = c.Via(addr)
	}
	var listener role
	introduce := func(socket io.ReadWriter) (err error) {
		d.connected.Store(true)
		listener, err = introduce(socket, c.Key, c.port)
		return err
	}
	d.giveUp = c.connect(via, introduce, func(now packet.Time, socket *net.TCPConn, err error) {
		if c.dials[addr] == d {
			d.directory = listener != rankRole
			c.dialled(now, d, socket, err)
		}
	})
	return d
}

// connect dials and greets in a goroutine, and then calls done under the loop's lock. The socket is closed after that.
func (c *Carrier) connect(to netip.AddrPort, introduce func(io.ReadWriter) error, done func(packet.Time, *net.TCPConn, error)) context.CancelFunc {
	ctx, cancel := context.WithTimeout(c.ctx, greetingLimit)
	c.goroutines.Go(func() {
		defer cancel()
		dialled, err := new(net.Dialer).DialContext(ctx, "tcp", to.String())
		socket, _ := dialled.(*net.TCPConn)
		if err == nil {
			defer within(ctx, socket)()
			err = introduce(socket)
		}
		c.do(func(now packet.Time) { done(now, socket, err) })
	})
	return cancel
}

func (c *Carrier) dialled(now packet.Time, d *dial, socket *net.TCPConn, err error) {
	d.at = now
	if err == nil {
		err = c.adopt(&d.conn, socket)
	}
	if err == nil {
		d.conn.room = dataBacklog
		c.write(&d.conn)
		return
	}
	d.conn = conn{fd: none, far: d.conn.far}
	d.chosen, d.failed = false, true
	c.sweepAt = min(c.sweepAt, now+idleFor)
	c.failed(d.conn.far, err)
}

func (c *Carrier) failed(to netip.AddrPort, err error) {
	c.noteShortage(err)
	c.Log.Debug("tcp: cannot connect", "to", to, "error", err)
	if errors.As(err, new(refusal)) && c.Refused != nil {
		c.Refused(&RefusedError{Addr: to, Reason: err})
	}
}

// sweep closes the dials that turned out not to be needed.
func (c *Carrier) sweep(now packet.Time) {
	c.sweepAt = packet.Never
	for _, d := range c.dials {
		switch {
		case d.chosen:
		case now-d.wantedAt >= idleFor:
			c.hangUp(&d.conn)
		default:
			c.sweepAt = now + idleFor
		}
	}
}

// Carries reports whether an address's datagrams go by TCP: those of a rank, of a switch that is tunnelled to, or of a mailbox.
func (c *Carrier) Carries(addr netip.AddrPort) bool {
	d := c.dials[addr]
	return d != nil && d.chosen || c.always(addr) || c.Forwards(addr) || c.tunnels != nil && c.tunnels.carries(addr)
}

// Forwards reports whether the rank whose hop has an address is reached only by way of a switch.
func (c *Carrier) Forwards(addr netip.AddrPort) bool { return c.mail != nil && join.IsMailbox(addr) }

func (c *Carrier) always(addr netip.AddrPort) bool { return c.Always != nil && c.Always(addr) }
