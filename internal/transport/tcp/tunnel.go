package tcp

import (
	"errors"
	"io"
	"net/netip"
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// Tunnels count time in ticks, so a process that was frozen blames nothing on the switch.
const (
	tunnelTick = 250 * time.Millisecond
	claimTicks = 4  // between claims, whose echo shows that the connection lives, and which keep a NAT's entry
	deadTicks  = 12 // without a byte from the switch, before it is dialled again
	idleTicks  = 40 // before a tunnel that nobody wants is closed
	// A switch's datagrams move to its tunnel if UDP stays silent for so long and so many tries after an echo.
	tunnelTrial       = 300 * time.Millisecond
	tunnelTrialRounds = 2
)

var errNoHub = errors.New("it takes no tunnels")

// Switches says which switches a rank may dial tunnels to. The functions are called under the loop's lock.
type Switches struct {
	Self wire.Nonce
	Has  func(netip.AddrPort) bool
	All  func() []netip.AddrPort
	// Always sends switches their datagrams by tunnel without trying UDP.
	Always bool
}

// A tunnel is a rank's connection to a switch, which both send on. It is always the rank's mailbox there, and if
// chosen it also carries the datagrams between the two.
type tunnel struct {
	conn    conn
	abandon func() // nil unless it is being dialled
	chosen  bool

	failures, rest     int // in a row, and the ticks until the next try
	ticks, quiet, idle int // since it was dialled, heard from, and wanted
	trial              trial
}

// A trial tells a switch that UDP does not reach from one that is slow or frozen.
type trial struct {
	began, echoedAt, roundAt packet.Time
	echoed                   bool
	rounds                   int
}

// silent counts a try of UDP that has had no answer, and reports whether UDP is to be given up.
func (t *trial) silent(now packet.Time) bool {
	if t.echoed && now > t.roundAt {
		t.rounds++
		t.roundAt = now
	}
	return t.rounds >= tunnelTrialRounds && now-t.echoedAt >= tunnelTrial
}

func (t *tunnel) up() bool { return t.conn.fd != none }

// tunnels are all of a rank's. None is dialled until something is silent.
type tunnels struct {
	Switches
	key     wire.Key
	sockets *sockets
	notice  *notice

	all    map[netip.AddrPort]*tunnel
	tickAt packet.Time
}

// want returns the tunnel to a switch, which it dials if that is new.
func (ts *tunnels) want(now packet.Time, addr netip.AddrPort) *tunnel {
	t := ts.all[addr]
	if t == nil {
		t = &tunnel{conn: conn{far: addr}}
		ts.all[addr] = t
		ts.tickAt = min(ts.tickAt, now+tunnelTick)
		ts.dial(now, t)
	}
	t.idle = 0
	return t
}

func (ts *tunnels) dial(now packet.Time, t *tunnel) {
	t.conn = conn{fd: none, far: t.conn.far, room: 4 * controlBacklog, tunnel: t}
	t.conn.closed = append(t.conn.closed, func() { t.chosen = false })
	t.ticks, t.quiet, t.trial = 0, 0, trial{began: now}
	ts.claim(t)
	introduce := func(socket io.ReadWriter) error {
		far, err := introduce(socket, ts.key, tunnelPort)
		if err == nil && far != hubRole {
			err = errNoHub
		}
		return err
	}
	t.abandon = ts.sockets.dial(&t.conn, t.conn.far, introduce, t.dialled)
}

func (t *tunnel) dialled(_ packet.Time, err error) {
	t.abandon = nil
	if err != nil {
		t.failures++
		t.rest = min(t.failures/4, claimTicks)
		return
	}
	t.failures = 0
	t.conn.keepKernelQueueShort()
}

func (ts *tunnels) claim(t *tunnel) {
	t.conn.stage(claimFrame(ts.Self))
	ts.sockets.write(&t.conn)
}

// silent is Carrier.Silent for a switch.
func (ts *tunnels) silent(now packet.Time, addr netip.AddrPort, since packet.Time) {
	switch t := ts.want(now, addr); {
	case t.chosen || ts.Always || !t.up():
	case t.trial.began < since:
		t.trial = trial{began: now}
		ts.claim(t)
	case t.trial.silent(now):
		t.chosen = true
		ts.notice.usingTCP("a switch answers TCP and not UDP", addr)
	}
}

// crawls is Carrier.Crawls for a switch. It needs no trial of UDP.
func (ts *tunnels) crawls(now packet.Time, addr netip.AddrPort) {
	if t := ts.want(now, addr); t.up() && t.trial.echoed {
		t.chosen = true
		ts.notice.usingTCP("UDP gets next to no data through to a switch", addr)
	}
}

// connFor returns the connection for a switch's datagrams, and whether they are kept from UDP.
func (ts *tunnels) connFor(now packet.Time, addr netip.AddrPort) (n *conn, taken bool) {
	switch {
	case !ts.carries(addr):
		return nil, false
	case ts.Always:
		return &ts.want(now, addr).conn, true
	}
	return &ts.all[addr].conn, true
}

func (ts *tunnels) carries(addr netip.AddrPort) bool {
	if ts.Always {
		return ts.Has(addr)
	}
	t := ts.all[addr]
	return t != nil && t.chosen
}

// heard notes a frame from the switch.
func (t *tunnel) heard(now packet.Time, f frame) {
	t.quiet = 0
	if _, echo := f.claim(); echo && !t.trial.echoed {
		t.trial.echoed, t.trial.echoedAt, t.trial.roundAt = true, now, now
	}
}

func (ts *tunnels) tick(now packet.Time) {
	for addr, t := range ts.all {
		t.ticks++
		t.quiet++
		t.idle++
		switch {
		case t.idle >= idleTicks && (!t.chosen || !ts.Has(addr)):
			ts.close(t)
		case t.abandon != nil:
			t.quiet = 0
		case !t.up() && t.rest > 0:
			t.rest--
		case !t.up():
			ts.dial(now, t)
		case t.quiet >= deadTicks:
			ts.sockets.hangUp(&t.conn)
			ts.dial(now, t)
		case t.ticks%claimTicks == 0:
			ts.claim(t)
		}
	}
	ts.tickAt = packet.Never
	if len(ts.all) > 0 {
		ts.tickAt = now + tunnelTick
	}
}

func (ts *tunnels) close(t *tunnel) {
	if t.abandon != nil {
		t.abandon()
	}
	ts.sockets.hangUp(&t.conn)
	delete(ts.all, t.conn.far)
}
