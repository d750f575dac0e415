package tcp

import (
	"context"
	"io"
	"log/slog"
	"net/netip"
	"sync/atomic"
	"time"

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
	chosen    bool // the address's datagrams go by TCP; if not, the dial is on trial or has failed
	directory bool // only its Lookups do
	failed    bool
	connected atomic.Bool // some kernel has answered, though its process may not have yet

	firstAt, wantedAt packet.Time
	at                packet.Time // when it was dialled, greeted or found to fail, whichever is latest
	silentSince       packet.Time // the silence that it is on trial for
	rounds            int         // of that, since the greeting
}

// A dialler opens and closes connections, as sockets does.
type dialler interface {
	dial(n *conn, to netip.AddrPort, introduce func(io.ReadWriter) error, done func(packet.Time, error)) (abandon func())
	hangUp(n *conn)
}

// The fallback decides which addresses are sent to by TCP in place of UDP, and keeps a connection to each of those.
type fallback struct {
	options *Options
	port    uint16 // this process's own
	dialler dialler
	quota   *quota
	notice  *notice

	dials   map[netip.AddrPort]*dial
	sweepAt packet.Time
}

// connFor returns the connection for a run, and whether the run is kept from UDP.
func (f *fallback) connFor(now packet.Time, r packet.Run) (n *conn, taken bool) {
	to := r.Path.Remote
	always := f.options.always(to)
	d := f.dials[to]
	if always {
		d = f.want(now, to, true)
	}
	if d == nil || !d.chosen || d.directory && !isLookup(r.Bytes) {
		return nil, always
	}
	return &d.conn, true
}

// silent dials a silent address, and chooses TCP for it if the silence outlasts the trial.
func (f *fallback) silent(now packet.Time, addr netip.AddrPort, since packet.Time) {
	d := f.dials[addr]
	chosen := d != nil && d.chosen
	if d != nil && d.conn.fd != none && (chosen && now-max(since, d.at) >= stuckAfter || !chosen && d.silentSince != since) {
		f.dialler.hangUp(&d.conn)
	}
	if d == nil && !f.roomForTrial(now) {
		return
	}
	if d = f.want(now, addr, chosen); d == nil || d.chosen {
		return
	}
	d.silentSince = since
	if d.conn.fd == none {
		return
	}
	d.rounds++
	if d.rounds >= trialRounds && now-d.at >= trialFor {
		d.chosen = true
		f.notice.usingTCP("UDP gets no answer where TCP does", addr)
	}
}

// crawls chooses TCP for an address as soon as it connects, since the process there is known to be running.
func (f *fallback) crawls(now packet.Time, addr netip.AddrPort) {
	if f.dials[addr] == nil && !f.roomForTrial(now) {
		return
	}
	d := f.want(now, addr, false)
	if d != nil && d.conn.fd != none {
		d.chosen = true
		f.notice.usingTCP("UDP gets next to no data through", addr)
	}
}

// carries reports whether an address's datagrams go by TCP.
func (f *fallback) carries(addr netip.AddrPort) bool {
	d := f.dials[addr]
	return d != nil && d.chosen || f.options.always(addr)
}

// roomForTrial does not count addresses that seem to lead nowhere: they cost no CPU, and a card may have six.
func (f *fallback) roomForTrial(now packet.Time) bool {
	room := trialsAtOnce
	for _, d := range f.dials {
		if d.chosen {
			room += trialsAtOnce
		} else if !d.failed && (d.connected.Load() || now-d.firstAt < dialAfter) {
			room--
		}
	}
	return room > 0
}

// reciprocate sends by TCP to a process that has had to do so itself.
func (f *fallback) reciprocate(now packet.Time, addr netip.AddrPort) {
	if d := f.dials[addr]; d == nil || !d.chosen {
		if d = f.want(now, addr, true); d != nil && d.chosen && !f.options.always(addr) {
			f.notice.usingTCP("a rank does not use UDP", addr)
		}
	}
}

// want returns the dial to an address, which it dials if need be; or nil, if there are too many.
func (f *fallback) want(now packet.Time, addr netip.AddrPort, choose bool) *dial {
	d := f.dials[addr]
	switch {
	case d == nil && f.quota.full(len(f.dials)):
		return nil
	case d == nil:
		d = f.startDial(now, addr, now)
	case d.failed && now-d.at >= min(max((d.at-d.firstAt)/4, minRest), maxRest):
		d = f.startDial(now, addr, d.firstAt)
	}
	d.wantedAt = now
	d.chosen = d.chosen || choose && !d.failed
	return d
}

// startDial takes the time of the first try, of those that have failed in a row.
func (f *fallback) startDial(now packet.Time, addr netip.AddrPort, firstAt packet.Time) *dial {
	d := &dial{conn: conn{fd: none, far: addr, room: 4 * controlBacklog}, firstAt: firstAt, at: now}
	f.dials[addr] = d
	f.sweepAt = min(f.sweepAt, now+idleFor)
	via := addr
	if f.options.Via != nil {
		via = f.options.Via(addr)
	}
	var far role
	introduce := func(socket io.ReadWriter) (err error) {
		d.connected.Store(true)
		far, err = introduce(socket, f.options.Key, f.port)
		return err
	}
	abandon := f.dialler.dial(&d.conn, via, introduce, func(now packet.Time, err error) {
		d.at, d.directory = now, far != rankRole
		if err != nil {
			d.chosen, d.failed = false, true
			f.sweepAt = min(f.sweepAt, now+idleFor)
		}
	})
	d.conn.closed = append(d.conn.closed, abandon, func() {
		if f.dials[addr] == d {
			delete(f.dials, addr)
		}
	})
	return d
}

// sweep closes the dials that turned out not to be needed.
func (f *fallback) sweep(now packet.Time) {
	f.sweepAt = packet.Never
	for _, d := range f.dials {
		switch {
		case d.chosen:
		case now-d.wantedAt >= idleFor:
			f.dialler.hangUp(&d.conn)
		default:
			f.sweepAt = now + idleFor
		}
	}
}

// A notice warns of the first address that UDP is given up for, and logs the others for debugging.
type notice struct {
	log    *slog.Logger
	warned bool
}

func (n *notice) usingTCP(why string, addr netip.AddrPort) {
	level := slog.LevelWarn
	if n.warned {
		level = slog.LevelDebug
	}
	n.warned = true
	n.log.Log(context.Background(), level, why+": using the tcp transport", "with", addr)
}
