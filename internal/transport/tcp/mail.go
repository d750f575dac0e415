package tcp

import (
	"log/slog"

	"github.com/braid-collectives/braid/internal/proto/join"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// mail chooses the tunnel for a datagram to another rank's mailbox. That is the one by which the rank was first heard
// from, for as long as it answers. Until then control packets go by all, since it may have a tunnel to any switch.
type mail struct {
	tunnels *tunnels
	sockets *sockets
	log     *slog.Logger

	routes map[wire.Nonce]*tunnel
	openAt packet.Time // when the list of switches is next read

	usedUntil packet.Time // until when some rank counts as depending on the tunnels
	warned    bool        // that one does
	cutOff    bool        // that none is left
}

// open keeps a tunnel to every switch for a while.
func (m *mail) open(now packet.Time) {
	if now < m.openAt {
		return
	}
	m.openAt = now + tunnelTick
	cutOff := now < m.usedUntil
	for _, addr := range m.tunnels.All() {
		cutOff = m.tunnels.want(now, addr).failures > 0 && cutOff
	}
	if cutOff && !m.cutOff {
		m.log.Warn("no switchd is left to forward to the ranks that have no direct path: they count as lost unless one is back within BRAID_DEAD_AFTER")
	}
	m.cutOff = cutOff
}

// silent is Carrier.Silent for a mailbox, which may be this process's own.
func (m *mail) silent(now packet.Time, owner wire.Nonce, since packet.Time) {
	m.open(now)
	if _, known := m.routes[owner]; known && now-since >= join.MailboxAfter {
		m.routes[owner] = nil
	}
}

func (m *mail) heard(from wire.Nonce, by *tunnel) {
	by.idle = 0
	if t := m.routes[from]; t != nil && t.up() {
		return
	}
	if len(m.routes) >= 2*wire.MaxRanks { // most are then of processes long gone
		clear(m.routes)
	}
	m.routes[from] = by
}

// noteUse does not count mere probes as the start of a use: those go to any rank that is silent.
func (m *mail) noteUse(now packet.Time, data bool) {
	if data || now < m.usedUntil {
		m.usedUntil = now + idleTicks*tunnelTick
	}
	if data && !m.warned {
		m.warned = true
		m.log.Warn("some ranks have no direct path, so a switchd forwards between them: the job needs one for as long as that lasts")
	}
}

func (m *mail) send(now packet.Time, to wire.Nonce, r packet.Run) {
	kind, _, _ := wire.Peek(r.Bytes)
	data := kind.Bulk() || len(r.Bytes) > r.Segment
	m.noteUse(now, data)
	f := frame{segment: r.Segment, bytes: r.Bytes, addressed: true, nonce: to}
	if t := m.routes[to]; t != nil && t.up() {
		t.idle = 0
		m.sockets.stage(&t.conn, f)
		return
	}
	if data {
		return // hops send data again, and their probes find the route
	}
	for _, t := range m.tunnels.all {
		m.sockets.stage(&t.conn, f)
	}
}
