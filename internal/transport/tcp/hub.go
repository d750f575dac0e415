package tcp

import (
	"bytes"
	"net/netip"
	"slices"
	"time"

	"github.com/braid-collectives/braid/internal/proto/join"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

const (
	guestBytes      = 12 << 10 // beyond connectionBytes, for the start of a datagram
	minGuestBacklog = 64 << 10
	reviewEvery     = time.Second
	goneReviews     = 30 // without a byte from a rank, which sends a claim every second
)

// tunnelled is the Local of every Path that leads through a tunnel. Its Remote is the connection's far end.
var tunnelled = join.Mailbox(0).Addr()

// Tunnelled reports whether a switch's Path leads through a tunnel, so that only its Carrier can send on it.
func Tunnelled(p packet.Path) bool { return p.Local == tunnelled }

// Hub makes a switch's Carrier take tunnels.
type Hub struct {
	// Backlog is how many bytes may wait for all of them together. Each gets an equal share, within 64 KiB and 4 MiB.
	Backlog int
	// Sealed forwards nothing but the handshake and encrypted packets.
	Sealed bool
}

// A guest is the switch's end of a tunnel.
type guest struct {
	conn  *conn
	box   mailbox // its nonce is 0 until the rank has claimed one
	quiet int     // reviews
	held  int     // bytes that are set aside for its backlog
}

// A mailbox can be written to only by those who have shown the same key.
type mailbox struct {
	key   string
	nonce wire.Nonce
}

// A hub is a switch's side of its tunnels. It forwards between them, and like a router drops what it has no room for.
type hub struct {
	Hub
	options    *Options
	background *background
	quota      *quota
	sockets    *sockets

	guests    map[netip.AddrPort]*guest // by far end
	boxes     map[mailbox][]*guest      // a rank has several if it knows several addresses of the switch, or has dialled again
	reviewing bool
}

func makeHub(o *Options, b *background, q *quota, s *sockets) *hub {
	q.nextHeld = guestBytes
	return &hub{Hub: *o.Hub, options: o, background: b, quota: q, sockets: s, guests: map[netip.AddrPort]*guest{}, boxes: map[mailbox][]*guest{}}
}

// enter makes a tunnel of an accepted connection, whose dialler has shown a key.
func (h *hub) enter(n *conn, key wire.Key) {
	g := &guest{conn: n, box: mailbox{key: string(key)}}
	n.guest, n.grow = g, func(capacity int) bool { return h.hold(g, capacity) }
	n.closed = append(n.closed, func() { h.leave(g) })
	h.guests[n.far] = g
	h.quota.charge(guestBytes)
	n.keepKernelQueueShort()
	if !h.reviewing {
		h.reviewing = true
		h.background.goroutines.Go(h.review)
	}
}

func (h *hub) leave(g *guest) {
	if h.guests[g.conn.far] != g {
		return
	}
	delete(h.guests, g.conn.far)
	h.quota.charge(-guestBytes - g.held)
	g.held, g.conn.grow = 0, func(int) bool { return false }
	h.boxes[g.box] = slices.DeleteFunc(h.boxes[g.box], func(other *guest) bool { return other == g })
	if len(h.boxes[g.box]) == 0 {
		delete(h.boxes, g.box)
	}
}

// hold sets aside so many bytes for a guest's backlog, if there is memory for them.
func (h *hub) hold(g *guest, bytes int) bool {
	if !h.quota.resize(bytes - g.held) {
		return false
	}
	g.held = bytes
	return true
}

func (h *hub) stage(n *conn, f frame) {
	n.room = min(max(h.Backlog/max(1, len(h.guests)), minGuestBacklog), dataBacklog)
	h.sockets.stage(n, f)
}

// receive handles a frame from a guest. What it stages must be flushed before the next read.
func (h *hub) receive(g *guest, f frame, handle func(packet.Path, []byte)) {
	g.quiet = 0
	switch nonce, claims := f.claim(); {
	case !f.addressed:
		for datagram := range f.datagrams {
			handle(packet.Path{Remote: g.conn.far, Local: tunnelled}, datagram)
		}
	case claims:
		if g.box.nonce == 0 && nonce != 0 {
			g.box.nonce = nonce
			h.boxes[g.box] = append(h.boxes[g.box], g)
		}
		h.stage(g.conn, f)
	case g.box.nonce != 0 && (!h.Sealed || sealed(f)):
		if to := h.find(mailbox{g.box.key, f.nonce}); to != nil {
			f.nonce = g.box.nonce
			h.stage(to.conn, f)
		}
	}
}

func sealed(f frame) bool {
	for datagram := range f.datagrams {
		if kind, _, err := wire.Peek(datagram); err != nil || !kind.Handshake() && datagram[wire.ShardAt]&wire.FlagSealed == 0 {
			return false
		}
	}
	return true
}

// find returns the newest of a mailbox's guests that is not falling silent, or else the newest.
func (h *hub) find(box mailbox) *guest {
	all := h.boxes[box]
	for _, g := range slices.Backward(all) {
		if g.quiet <= 2 {
			return g
		}
	}
	if len(all) == 0 {
		return nil
	}
	return all[len(all)-1]
}

// review closes the tunnels whose rank has vanished, or whose key is no longer accepted. It has a goroutine, since
// OtherKeys may wait for somebody who waits for the loop.
func (h *hub) review() {
	revoked := map[string]bool{}
	for more := true; more && h.background.ctx.Err() == nil; {
		wait(h.background.ctx, reviewEvery)
		for key := range revoked {
			known := h.options.keys(wire.Key(key).ID())
			revoked[key] = !slices.ContainsFunc(known, func(k wire.Key) bool { return bytes.Equal(k, []byte(key)) })
		}
		h.background.do(func(packet.Time) {
			revoked = h.dismiss(revoked)
			more = len(h.guests) > 0
			h.reviewing = more
		})
	}
}

// dismiss returns the keys of the guests that stay.
func (h *hub) dismiss(revoked map[string]bool) (keys map[string]bool) {
	keys = map[string]bool{}
	for _, g := range h.guests {
		g.quiet++
		if g.quiet > goneReviews || revoked[g.box.key] {
			h.sockets.hangUp(g.conn)
		} else {
			keys[g.box.key] = false
		}
	}
	return keys
}
