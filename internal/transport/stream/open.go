package stream

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/braid-collectives/braid/internal/proto/hop"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/transport/poll"
	"github.com/braid-collectives/braid/internal/transport/tcp"
	"github.com/braid-collectives/braid/wire"
)

// A connection begins with package tcp's greeting, which shows the key. Then the dialler sends its wire.Opening, and the
// listener its salt.

const dialLimit = 5 * time.Second

var (
	errTooMany = errors.New("too many streams")
	errNoHop   = errors.New("the stream is for no hop that is open here")
)

func (c *Carrier) dial(s *hop.Stream, to netip.AddrPort, key wire.Key, self wire.Sender, opening wire.Opening) {
	ctx, cancel := context.WithTimeout(c.ctx, dialLimit)
	n, crowded := &conn{stream: s, fd: none, far: to, giveUp: cancel}, len(c.conns) >= c.limit
	c.conns[s] = n
	c.dialing.Go(func() {
		defer cancel()
		fd, salt, err := none, []byte(nil), errTooMany
		if !crowded {
			fd, salt, err = connect(ctx, to, key, self, &opening)
		}
		taken := c.whenOpen(func(now packet.Time) bool {
			if c.conns[s] != n {
				return false
			}
			if err == nil {
				err = c.adopt(now, n, fd, salt)
			}
			if err != nil {
				c.lose(now, n, err)
			}
			return err == nil
		})
		if !taken && fd != none {
			_ = unix.Close(fd)
		}
	})
}

// whenOpen calls f under the loop's lock and returns its answer, or false if the Carrier is closed first.
func (c *Carrier) whenOpen(f func(now packet.Time) bool) (answer bool) {
	select {
	case <-c.opened:
		c.do(func(now packet.Time) { answer = c.ctx.Err() == nil && f(now) })
	case <-c.ctx.Done():
	}
	return answer
}

func connect(ctx context.Context, to netip.AddrPort, key wire.Key, self wire.Sender, opening *wire.Opening) (fd int, salt []byte, err error) {
	socket, err := new(net.Dialer).DialTCP(ctx, "tcp", netip.AddrPort{}, to)
	if err != nil {
		return none, nil, err
	}
	defer func() { _ = socket.Close() }()
	defer context.AfterFunc(ctx, func() { _ = socket.SetDeadline(time.Unix(1, 0)) })()
	_, _ = rand.Read(opening.Salt[:]) // it never fails
	theirs := make([]byte, wire.SaltLen)
	err = tcp.IntroduceStream(socket, key)
	if err == nil {
		_, err = socket.Write(wire.AppendControl(nil, self, opening))
	}
	if err == nil {
		_, err = io.ReadFull(socket, theirs)
	}
	if err != nil {
		return none, nil, err
	}
	fd, err = detach(socket)
	return fd, slices.Concat(opening.Salt[:], theirs), err
}

// Serve is for tcp.Options.Streams. It hands a connection to the Carrier of the shard that it names.
func Serve(socket *net.TCPConn, key wire.Key, shards ...*Carrier) error {
	b, ours := make([]byte, wire.OpeningLen), make([]byte, wire.SaltLen)
	if _, err := io.ReadFull(socket, b); err != nil {
		return err
	}
	_, from, _ := wire.Peek(b)
	message, err := wire.ParseControl(b)
	opening, ok := message.(*wire.Opening)
	switch {
	case err != nil:
		return err
	case !ok || int(from.Shard) >= len(shards):
		return errNoHop
	}
	_, _ = rand.Read(ours) // it never fails
	if _, err := socket.Write(ours); err != nil {
		return err
	}
	fd, err := detach(socket)
	if err != nil {
		return err
	}
	far, _ := netip.ParseAddrPort(socket.RemoteAddr().String()) // it is only for the log
	c := shards[from.Shard]
	taken := c.whenOpen(func(now packet.Time) bool {
		var s *hop.Stream
		if len(c.conns) < c.limit {
			s = c.Accept(now, key, from, opening)
		}
		if s == nil {
			return false
		}
		n := &conn{stream: s, fd: none, far: far}
		c.conns[s] = n
		if err := c.adopt(now, n, fd, slices.Concat(opening.Salt[:], ours)); err != nil {
			c.lose(now, n, err)
		}
		return n.fd != none
	})
	if !taken {
		_ = unix.Close(fd)
		return errNoHop
	}
	return nil
}

// detach returns a descriptor of the socket that Go's poller does not watch.
func detach(socket *net.TCPConn) (fd int, err error) {
	raw, err := socket.SyscallConn()
	if err != nil {
		return none, err
	}
	if closed := raw.Control(func(theirs uintptr) { fd, err = unix.FcntlInt(theirs, unix.F_DUPFD_CLOEXEC, 0) }); closed != nil {
		return none, closed
	} else if err != nil {
		return none, fmt.Errorf("duplicate a socket: %w", err)
	}
	return fd, nil
}

// adopt owns the descriptor if it succeeds.
func (c *Carrier) adopt(now packet.Time, n *conn, fd int, salt []byte) error {
	if err := c.set.Watch(fd, poll.Readable); err != nil {
		return fmt.Errorf("watch a socket: %w", err)
	}
	n.fd, c.byFD[fd] = fd, n
	n.stream.Connected(now, salt)
	return nil
}
