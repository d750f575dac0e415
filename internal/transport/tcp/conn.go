package tcp

import (
	"bytes"
	"errors"
	"io"
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/braid-collectives/braid/internal/proto/packet"
)

const none = -1 // as a descriptor

// Runs beyond these backlogs are dropped, as a router's full queue would drop them.
const (
	dataBacklog    = 4 << 20 // more than a hop has in flight
	controlBacklog = 16 << 10
)

const (
	confinedBytes  = 1280 // more than any Lookup or answer
	confinedSocket = 8 << 10
)

const (
	maxParts    = 128       // of one write
	unsentBytes = 256 << 10 // that the kernel holds for a tunnel
	// growthSlack covers the allocator's rounding of a backlog.
	growthSlack = 8 << 10
)

var errNoMemory = errors.New("no memory for the rest of a frame")

// A conn is a connection that never blocks.
type conn struct {
	fd      int            // none while it is being dialled, and once it is closed
	far     netip.AddrPort // the socket's other end
	main    netip.AddrPort // what an accepted connection's dialler says that its own address is
	heardAt packet.Time

	frames splitter
	rest   []byte // the start of a datagram

	parts   [][]byte // frames' headers and bytes, to be written
	headers []byte
	backlog bytes.Buffer // what the socket has had no room for
	room    int          // for the backlog
	// grow, if set, is asked for the memory that the backlog is about to take, and told when it takes none.
	grow func(capacity int) bool

	closed []func() // make its owners forget it; they may be called more than once

	confined bool    // see confine
	tunnel   *tunnel // at a rank's end of one
	guest    *guest  // at the switch's
}

// keepKernelQueueShort leaves what cannot be sent yet to the backlog, which is counted and bounded.
func (n *conn) keepKernelQueueShort() {
	_ = unix.SetsockoptInt(n.fd, unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, unsentBytes)
}

// confine keeps a connection that only carries Lookups and their answers to a few KiB, here and in the kernel.
func (n *conn) confine() {
	n.confined, n.room = true, confinedBytes
	_ = unix.SetsockoptInt(n.fd, unix.SOL_SOCKET, unix.SO_RCVBUF, confinedSocket)
	_ = unix.SetsockoptInt(n.fd, unix.SOL_SOCKET, unix.SO_SNDBUF, confinedSocket)
}

// read passes on the frames of one read into space, and reports whether more may be waiting.
func (n *conn) read(space []byte, handle func(frame)) (more bool, err error) {
	kept := copy(space, n.rest)
	got, errno := receive(n.fd, space[kept:])
	switch {
	case errno == unix.EAGAIN || errno == unix.EINTR:
		return errno == unix.EINTR, nil
	case errno != 0:
		return false, errno
	case got == 0:
		return false, io.EOF
	}
	rest, err := n.frames.split(space[:kept+got], handle)
	if n.confined && len(rest) > confinedBytes {
		return false, errFrame
	}
	n.rest = append(n.rest[:0], rest...)
	return kept+got == len(space), err
}

// stage adds a run to the next write, and reports whether it is the first.
func (n *conn) stage(f frame) (first bool) {
	at := len(n.headers)
	n.headers = f.appendHeader(n.headers)
	n.parts = append(n.parts, n.headers[at:], f.bytes)
	return len(n.parts) == 2
}

// write sends the backlog and then the staged runs, as far as the socket has room. It keeps no reference to those.
func (n *conn) write() (err error) {
	parts, sent, open := n.parts, 0, n.fd != none
	if open && n.backlog.Len() > 0 {
		sent, err = n.send([][]byte{n.backlog.Bytes()})
		n.backlog.Next(sent)
		if n.backlog.Len() == 0 {
			n.backlog = bytes.Buffer{} // free it: backlogs are rare, and a job may have thousands of connections
			n.reserve(0)
		}
		sent, open = 0, n.backlog.Len() == 0
	}
	for open && err == nil && len(parts) > 0 {
		batch := min(len(parts), maxParts)
		sent, err = n.send(parts[:batch])
		for ; batch > 0 && sent >= len(parts[0])+len(parts[1]); batch -= 2 {
			sent, parts = sent-len(parts[0])-len(parts[1]), parts[2:]
		}
		open = batch == 0
	}
	if err == nil {
		err = n.keep(parts, sent)
	}
	n.parts, n.headers = n.parts[:0], n.headers[:0]
	if n.confined || n.guest != nil && cap(n.parts) > maxParts/2 {
		n.parts, n.headers = nil, nil
	}
	return err
}

func (n *conn) send(parts [][]byte) (int, error) {
	switch sent, errno := transmit(n.fd, parts); errno {
	case 0:
		return sent, nil
	case unix.EAGAIN, unix.EINTR, unix.ENOBUFS:
		return 0, nil
	default:
		return 0, errno
	}
}

// keep adds the frames that fit to the backlog. The first has had so many bytes sent, and if any, must be finished.
func (n *conn) keep(parts [][]byte, sent int) error {
	for ; len(parts) > 0; parts, sent = parts[2:], 0 {
		header, body := parts[0][min(sent, len(parts[0])):], parts[1][max(sent-len(parts[0]), 0):]
		switch {
		case sent == 0 && n.backlog.Len()+len(body) > n.room:
		case n.makeRoom(len(header) + len(body)):
			n.backlog.Write(header)
			n.backlog.Write(body)
		case sent > 0:
			return errNoMemory
		}
	}
	return nil
}

// makeRoom asks for memory before the backlog grows, which at most doubles it.
func (n *conn) makeRoom(bytes int) bool {
	if n.grow == nil || n.backlog.Available() >= bytes {
		return true
	}
	if !n.reserve(2*n.backlog.Cap() + bytes + growthSlack) {
		return false
	}
	n.backlog.Grow(bytes)
	n.reserve(n.backlog.Cap())
	return true
}

func (n *conn) reserve(capacity int) bool { return n.grow == nil || n.grow(capacity) }
