package tcp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/transport/poll"
)

const readBytes = 256 << 10 // from one connection in one turn

// sockets owns the descriptors of a Carrier's connections, whatever those are for, and writes to them in batches.
type sockets struct {
	options    *Options
	background *background
	quota      *quota
	set        *poll.Set

	conns  map[int]*conn // by descriptor
	staged []*conn       // those with something for flush
	space  []byte        // that all connections read into
}

// dial connects n and greets in a goroutine, and then calls done under the loop's lock. What has been written to n
// meanwhile is then sent, or dropped if there is an error. After abandon, which needs that lock, neither happens.
func (s *sockets) dial(n *conn, to netip.AddrPort, introduce func(io.ReadWriter) error, done func(packet.Time, error)) (abandon func()) {
	ctx, cancel := context.WithTimeout(s.background.ctx, greetingLimit)
	abandoned := false
	s.background.goroutines.Go(func() {
		defer cancel()
		dialled, err := new(net.Dialer).DialContext(ctx, "tcp", to.String())
		socket, _ := dialled.(*net.TCPConn)
		if err == nil {
			defer within(ctx, socket)()
			err = introduce(socket)
		}
		s.background.do(func(now packet.Time) {
			if abandoned {
				return
			}
			if err == nil {
				err = s.adopt(n, socket)
			}
			if err != nil {
				s.dialFailed(n, err)
				done(now, err)
				return
			}
			n.room = dataBacklog
			done(now, nil)
			s.write(n)
		})
	})
	return func() {
		abandoned = true
		cancel()
	}
}

func (s *sockets) dialFailed(n *conn, err error) {
	*n = conn{fd: none, far: n.far, closed: n.closed}
	s.quota.noteShortage(err)
	s.options.Log.Debug("tcp: cannot connect", "to", n.far, "error", err)
	if errors.As(err, new(refusal)) && s.options.Refused != nil {
		s.options.Refused(&RefusedError{Addr: n.far, Reason: err})
	}
}

// adopt takes a greeted connection's socket out of Go's poller, and into the loop's.
func (s *sockets) adopt(n *conn, from *net.TCPConn) error {
	raw, err := from.SyscallConn()
	if err != nil {
		return err
	}
	fd := none
	if closed := raw.Control(func(theirs uintptr) { fd, err = unix.FcntlInt(theirs, unix.F_DUPFD_CLOEXEC, 0) }); closed != nil {
		return closed
	} else if err != nil {
		return fmt.Errorf("duplicate a socket: %w", err)
	}
	if err := s.set.Watch(fd, poll.Readable); err != nil {
		_ = unix.Close(fd)
		return fmt.Errorf("watch a socket: %w", err)
	}
	if s.options.TrafficClass != 0 { // one of these fits the socket's family
		_ = unix.SetsockoptInt(fd, unix.IPPROTO_IP, unix.IP_TOS, s.options.TrafficClass)
		_ = unix.SetsockoptInt(fd, unix.IPPROTO_IPV6, unix.IPV6_TCLASS, s.options.TrafficClass)
	}
	n.fd, s.conns[fd] = fd, n
	if s.space == nil {
		s.space = make([]byte, readBytes)
	}
	s.quota.update(len(s.conns))
	return nil
}

// hangUp closes a connection, which need not be open, and has its owners forget it.
func (s *sockets) hangUp(n *conn) {
	if n.fd != none {
		s.set.Forget(n.fd)
		_ = unix.Close(n.fd)
		delete(s.conns, n.fd)
		n.fd = none
	}
	s.quota.update(len(s.conns))
	for _, forget := range n.closed {
		forget()
	}
}

// stage adds a frame to the next flush. Its bytes must stay as they are until then.
func (s *sockets) stage(n *conn, f frame) {
	if n.stage(f) {
		s.staged = append(s.staged, n)
	}
}

func (s *sockets) flush() {
	for _, n := range s.staged {
		s.write(n)
	}
	clear(s.staged)
	s.staged = s.staged[:0]
}

func (s *sockets) write(n *conn) {
	events := poll.Readable
	err := n.write()
	if n.backlog.Len() > 0 {
		events |= poll.Writable
	}
	if n.fd != none && (err != nil || s.set.Watch(n.fd, events) != nil) {
		s.hangUp(n)
	}
}

// close follows the end of the loop and of the goroutines.
func (s *sockets) close() {
	for fd := range s.conns {
		_ = unix.Close(fd)
	}
	clear(s.conns)
}
