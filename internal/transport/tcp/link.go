package tcp

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
)

const (
	// An address that has been silent for dialAfter is dialled. Its greeting shows that the process is there
	// and running; if UDP is then still not answered, for trialFor and in trialRounds tries, it is dropped.
	dialAfter   = 250 * time.Millisecond
	trialFor    = 400 * time.Millisecond
	trialRounds = 3
	// A link that is chosen and yet not answered for stuckAfter is dialled again: TCP backs off for as long
	// as an outage has lasted, and keeps to a path that is dead.
	stuckAfter = 2 * time.Second
	// A link that is not chosen is closed once nobody has wanted it for idleFor.
	idleFor = 2 * time.Second
	// So many addresses can be on trial at once, and as many more for each that TCP was chosen for. On a machine
	// that is short of CPU all peers seem silent, and to dial them all would starve it for good.
	trialsAtOnce = 4
	// After a failure an address rests for a quarter of the time that it has been failing, within these.
	minRest, maxRest = 10 * time.Millisecond, time.Second
)

// A link is the connection that this process dials to an address.
type link struct {
	conn
	giveUp    context.CancelFunc // ends the dialling
	chosen    bool               // the address's datagrams go this way; if not, the link is on trial or has failed
	directory bool               // only its Lookups do
	failed    bool
	connected atomic.Bool // some kernel has answered, though its process may not have yet

	firstAt, wantedAt packet.Time
	at                packet.Time // when it was dialled, greeted or found to fail, whichever is latest
	silentSince       packet.Time // the silence that it is on trial for
	rounds            int         // of that, since the greeting
}

// route returns the connection for a run, and whether the run is kept from UDP.
func (c *Carrier) route(now packet.Time, r packet.Run) (n *conn, taken bool) {
	to := r.Path.Remote
	always := c.always(to)
	l := c.links[to]
	if always {
		l = c.want(now, to, true)
	}
	if l == nil || !l.chosen || l.directory && !isLookup(r.Bytes) {
		return nil, always
	}
	return &l.conn, true
}

// Silent is told whenever an address is asked again that has answered nothing since the given time.
func (c *Carrier) Silent(now packet.Time, addr netip.AddrPort, since packet.Time) {
	if now-since < dialAfter {
		return
	}
	l := c.links[addr]
	chosen := l != nil && l.chosen
	if l != nil && l.fd != none && (chosen && now-max(since, l.at) >= stuckAfter || !chosen && l.silentSince != since) {
		c.hangUp(&l.conn)
	}
	if l == nil && !c.roomForTrial(now) {
		return
	}
	if l = c.want(now, addr, chosen); l == nil || l.chosen {
		return
	}
	if l.silentSince = since; l.fd == none {
		return
	}
	if l.rounds++; l.rounds >= trialRounds && now-l.at >= trialFor {
		l.chosen = true
		c.announce("UDP gets no answer where TCP does", l)
	}
}

// roomForTrial does not count addresses that seem to lead nowhere: they cost no CPU, and a card may have six.
func (c *Carrier) roomForTrial(now packet.Time) bool {
	room := trialsAtOnce
	for _, l := range c.links {
		if l.chosen {
			room += trialsAtOnce
		} else if !l.failed && (l.connected.Load() || now-l.firstAt < dialAfter) {
			room--
		}
	}
	return room > 0
}

// reciprocate sends by TCP to a process that has had to do so itself.
func (c *Carrier) reciprocate(now packet.Time, addr netip.AddrPort) {
	if l := c.links[addr]; l == nil || !l.chosen {
		if l = c.want(now, addr, true); l != nil && l.chosen && !c.always(addr) {
			c.announce("a rank does not use UDP", l)
		}
	}
}

// announce warns of the first address that UDP is given up for.
func (c *Carrier) announce(why string, l *link) {
	level := slog.LevelWarn
	if c.warned {
		level = slog.LevelDebug
	}
	c.warned = true
	c.Log.Log(c.ctx, level, why+": using the tcp transport", "with", l.far)
}

// want returns the link to an address, which it dials if need be; or nil, if there are too many.
func (c *Carrier) want(now packet.Time, addr netip.AddrPort, choose bool) *link {
	l := c.links[addr]
	switch {
	case l == nil && len(c.links) >= c.limit:
		c.noteLimit()
		return nil
	case l == nil:
		l = c.dial(now, addr, now)
	case l.failed && now-l.at >= min(max((l.at-l.firstAt)/4, minRest), maxRest):
		l = c.dial(now, addr, l.firstAt)
	}
	l.wantedAt, l.chosen = now, l.chosen || choose && !l.failed
	return l
}

func (c *Carrier) dial(now packet.Time, addr netip.AddrPort, firstAt packet.Time) *link {
	ctx, cancel := context.WithTimeout(c.ctx, greetingLimit)
	l := &link{conn: conn{fd: none, far: addr, room: 4 * controlBacklog}, giveUp: cancel, firstAt: firstAt, at: now}
	c.links[addr], c.sweepAt = l, min(c.sweepAt, now+idleFor)
	via := addr
	if c.Via != nil {
		via = c.Via(addr)
	}
	c.goroutines.Go(func() {
		defer cancel()
		var directory bool
		dialled, err := new(net.Dialer).DialContext(ctx, "tcp", via.String())
		socket, _ := dialled.(*net.TCPConn)
		if err == nil {
			l.connected.Store(true)
			defer within(ctx, socket)()
			directory, err = introduce(socket, c.Key, c.port)
		}
		c.do(func(now packet.Time) {
			if c.links[addr] == l {
				l.directory = directory
				c.dialled(now, l, socket, err)
			}
		})
	})
	return l
}

func (c *Carrier) dialled(now packet.Time, l *link, socket *net.TCPConn, err error) {
	if l.at = now; err == nil {
		err = c.adopt(&l.conn, socket)
	}
	if err == nil {
		l.room = dataBacklog
		c.write(&l.conn)
		return
	}
	l.conn, l.chosen, l.failed = conn{fd: none, far: l.far}, false, true
	c.sweepAt = min(c.sweepAt, now+idleFor)
	c.noteShortage(err)
	c.Log.Debug("tcp: cannot connect", "to", l.far, "error", err)
	if errors.As(err, new(refusal)) && c.Refused != nil {
		c.Refused(&RefusedError{Addr: l.far, Reason: err})
	}
}

// sweep closes the links that turned out not to be needed.
func (c *Carrier) sweep(now packet.Time) {
	c.sweepAt = packet.Never
	for _, l := range c.links {
		switch {
		case l.chosen:
		case now-l.wantedAt >= idleFor:
			c.hangUp(&l.conn)
		default:
			c.sweepAt = now + idleFor
		}
	}
}

// Carries reports whether an address's datagrams go by TCP.
func (c *Carrier) Carries(addr netip.AddrPort) bool {
	l := c.links[addr]
	return l != nil && l.chosen || c.always(addr)
}

func (c *Carrier) always(addr netip.AddrPort) bool { return c.Always != nil && c.Always(addr) }
