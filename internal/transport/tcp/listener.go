package tcp

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
)

const (
	greetingLimit = 5 * time.Second
	// Of the connections that have not shown the key yet, maxUngreeted are held. The oldest makes way for a
	// new one once it has had greetingGrace, so that idle ones keep nobody out, and a crowd still gets in.
	maxUngreeted  = 128
	greetingGrace = 250 * time.Millisecond
)

// The listener accepts connections, and keeps those whose dialler has shown the key.
type listener struct {
	options    *Options
	background *background
	quota      *quota
	sockets    *sockets
	hub        *hub // takes the tunnels; nil unless it is a switch's

	socket   *net.TCPListener
	accepted map[netip.AddrPort]*conn // by far end
}

type ungreeted struct {
	since   time.Time
	greeted context.Context // ends when it has been admitted or closed
	dismiss context.CancelFunc
}

func (l *listener) accept() {
	var pending []ungreeted
	for l.background.ctx.Err() == nil {
		socket, err := l.socket.AcceptTCP()
		if err != nil {
			l.background.do(func(packet.Time) { l.quota.noteShortage(err) })
			wait(l.background.ctx, greetingGrace)
			continue
		}
		pending = slices.DeleteFunc(pending, func(s ungreeted) bool { return s.greeted.Err() != nil })
		if len(pending) == maxUngreeted {
			wait(pending[0].greeted, greetingGrace-time.Since(pending[0].since))
			pending[0].dismiss()
			pending = pending[1:]
		}
		s := ungreeted{since: time.Now()}
		s.greeted, s.dismiss = context.WithTimeout(l.background.ctx, greetingLimit)
		pending = append(pending, s)
		l.background.goroutines.Go(func() {
			defer s.dismiss()
			l.receive(s.greeted, socket)
		})
	}
}

func (l *listener) receive(ctx context.Context, socket *net.TCPConn) {
	defer within(ctx, socket)()
	far := addrOf(socket.RemoteAddr())
	port, key, err := greet(socket, l.options.keys, l.options.role())
	switch {
	case err != nil:
	case port == streamPort && l.options.Streams != nil:
		err = l.options.Streams(socket, key)
	case port != streamPort:
		l.background.do(func(now packet.Time) {
			n := &conn{far: far, main: netip.AddrPortFrom(far.Addr(), port), heardAt: now, room: controlBacklog}
			switch err = l.admit(n, socket); {
			case err != nil:
			case l.hub != nil && port == tunnelPort:
				l.hub.enter(n, key)
			case l.options.Directory:
				n.confine()
			}
		})
	}
	if err != nil {
		l.options.Log.Debug("tcp: connection not admitted", "from", far, "error", err)
	}
}

// admit adopts an accepted connection, at the limit in place of the one that has been silent for longest.
func (l *listener) admit(n *conn, socket *net.TCPConn) error {
	old := l.accepted[n.far]
	if old == nil && l.quota.full(len(l.accepted)) {
		for _, m := range l.accepted {
			if old == nil || m.heardAt < old.heardAt {
				old = m
			}
		}
	}
	if old != nil {
		l.sockets.hangUp(old)
	}
	if err := l.sockets.adopt(n, socket); err != nil {
		l.quota.noteShortage(err)
		return err
	}
	l.accepted[n.far] = n
	n.closed = append(n.closed, func() {
		if l.accepted[n.far] == n {
			delete(l.accepted, n.far)
		}
	})
	return nil
}

func addrOf(a net.Addr) netip.AddrPort {
	tcp, _ := a.(*net.TCPAddr)
	return netip.AddrPortFrom(tcp.AddrPort().Addr().Unmap(), tcp.AddrPort().Port())
}
