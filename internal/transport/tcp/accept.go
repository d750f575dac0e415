package tcp

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

const (
	greetingLimit = 5 * time.Second
	// Of the connections that have not shown the key yet, maxUngreeted are held. The oldest makes way for a
	// new one once it has had greetingGrace, so that idle ones keep nobody out, and a crowd still gets in.
	maxUngreeted  = 128
	greetingGrace = 250 * time.Millisecond
)

type ungreeted struct {
	since   time.Time
	greeted context.Context // ends when it has been admitted or closed
	dismiss context.CancelFunc
}

func (c *Carrier) accept() {
	var pending []ungreeted
	for c.ctx.Err() == nil {
		socket, err := c.listener.AcceptTCP()
		if err != nil {
			c.do(func(packet.Time) { c.noteShortage(err) })
			wait(c.ctx, greetingGrace)
			continue
		}
		pending = slices.DeleteFunc(pending, func(s ungreeted) bool { return s.greeted.Err() != nil })
		if len(pending) == maxUngreeted {
			wait(pending[0].greeted, greetingGrace-time.Since(pending[0].since))
			pending[0].dismiss()
			pending = pending[1:]
		}
		s := ungreeted{since: time.Now()}
		s.greeted, s.dismiss = context.WithTimeout(c.ctx, greetingLimit)
		pending = append(pending, s)
		c.goroutines.Go(func() {
			defer s.dismiss()
			c.receive(s.greeted, socket)
		})
	}
}

func wait(ctx context.Context, most time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, most)
	defer cancel()
	<-ctx.Done()
}

// within makes a socket's reads and writes fail once ctx has ended. What it returns closes the socket.
func within(ctx context.Context, socket net.Conn) (done func()) {
	stop := context.AfterFunc(ctx, func() { _ = socket.SetDeadline(time.Unix(1, 0)) })
	return func() {
		stop()
		_ = socket.Close()
	}
}

func (c *Carrier) receive(ctx context.Context, socket *net.TCPConn) {
	defer within(ctx, socket)()
	far := addrOf(socket.RemoteAddr())
	port, key, err := greet(socket, c.keys, c.role())
	switch {
	case err != nil:
	case port == streamPort && c.Streams != nil:
		err = c.Streams(socket, key)
	case port != streamPort:
		c.do(func(now packet.Time) {
			n := &conn{far: far, main: netip.AddrPortFrom(far.Addr(), port), heardAt: now, room: controlBacklog}
			switch err = c.admit(n, socket); {
			case err != nil:
			case c.hub != nil && port == tunnelPort:
				c.hub.enter(n, key)
				c.fit()
			case c.Directory:
				n.confine()
			}
		})
	}
	if err != nil {
		c.Log.Debug("tcp: connection not admitted", "from", far, "error", err)
	}
}

func (o Options) role() role {
	switch {
	case o.Hub != nil:
		return hubRole
	case o.Directory:
		return directoryRole
	}
	return rankRole
}

func (o Options) keys(id wire.KeyID) []wire.Key {
	if o.OtherKeys == nil {
		return []wire.Key{o.Key}
	}
	return append([]wire.Key{o.Key}, o.OtherKeys(id)...)
}

// admit adopts an accepted connection, at the limit in place of the one that has been silent for longest.
func (c *Carrier) admit(n *conn, socket *net.TCPConn) error {
	old := c.accepted[n.far]
	if old == nil && len(c.accepted) >= c.limit {
		c.noteLimit()
		for _, m := range c.accepted {
			if old == nil || m.heardAt < old.heardAt {
				old = m
			}
		}
	}
	if old != nil {
		c.hangUp(old)
	}
	err := c.adopt(n, socket)
	if err == nil {
		c.accepted[n.far] = n
	}
	c.noteShortage(err)
	return err
}
