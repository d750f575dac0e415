package stream

import (
	"context"
	"io"
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/braid-collectives/braid/internal/proto/hop"
	"github.com/braid-collectives/braid/internal/proto/packet"
)

const none = -1 // as a descriptor

const maxParts = 32 // of one write

// A conn is a Stream's socket, which never blocks. Its read and write touch nothing that another conn has.
type conn struct {
	stream *hop.Stream
	fd     int // none while it is being dialled, and once it is closed
	far    netip.AddrPort
	giveUp context.CancelFunc // ends the dialling
	class  int                // IP's, as the socket has it
	woken  bool

	// The outcome of the latest read or write.
	moved         int
	err           error
	drained, full bool
}

func (n *conn) read() {
	n.moved, n.err = 0, nil
	if n.fd == none {
		return
	}
	payload, preamble := n.stream.Space()
	got, errno := receive(n.fd, payload, preamble)
	n.drained = errno == unix.EAGAIN || errno == 0 && got < len(payload)+len(preamble)
	switch {
	case errno == unix.EAGAIN || errno == unix.EINTR:
	case errno != 0:
		n.err = errno
	case got == 0:
		n.err = io.EOF
	default:
		n.moved = got
		n.stream.Filled(got)
	}
}

func (n *conn) write(now packet.Time, shared *copier) {
	n.moved, n.err, n.full = 0, nil, false
	if n.fd == none {
		return
	}
	var space [maxParts][]byte
	parts, length := n.stream.Unsent(now, space[:0]), 0
	for _, part := range parts {
		length += len(part)
	}
	if length == 0 {
		return
	}
	var sent int
	var errno unix.Errno
	order, lent := n.stream.NextResult(), false
	if order != 0 && shared != nil {
		sent, errno, lent = shared.send(n.fd, parts[0], order, parts[1])
	}
	if lent {
		length = len(parts[0]) + len(parts[1])
	} else {
		sent, errno = transmit(n.fd, parts)
	}
	switch errno {
	case 0:
		n.moved, n.full = sent, sent < length
	case unix.EAGAIN, unix.ENOBUFS:
		n.full = true
	case unix.EINTR:
	default:
		n.err = errno
	}
}

// mark gives the socket its Stream's class, or else the usual one.
func (n *conn) mark(usual int) {
	if n.fd == none {
		return
	}
	class := usual
	if m := n.stream.Class(); m != 0 {
		class = int(m.TrafficClass())
	}
	if class != n.class { // one of these fits the socket's family
		n.class = class
		_ = unix.SetsockoptInt(n.fd, unix.IPPROTO_IP, unix.IP_TOS, class)
		_ = unix.SetsockoptInt(n.fd, unix.IPPROTO_IPV6, unix.IPV6_TCLASS, class)
	}
}

func (n *conn) close() {
	if n.giveUp != nil {
		n.giveUp()
	}
	if n.fd != none {
		_ = unix.Close(n.fd)
		n.fd = none
	}
}
