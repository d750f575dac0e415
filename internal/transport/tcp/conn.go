package tcp

import (
	"bytes"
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

const maxParts = 128 // of one write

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

	confined bool // see confine
}

// confine keeps a connection that only carries Lookups and their answers to a few KiB, here and in the kernel.
func (n *conn) confine() {
	n.confined, n.room = true, confinedBytes
	_ = unix.SetsockoptInt(n.fd, unix.SOL_SOCKET, unix.SO_RCVBUF, confinedSocket)
	_ = unix.SetsockoptInt(n.fd, unix.SOL_SOCKET, unix.SO_SNDBUF, confinedSocket)
}

// read passes on the datagrams of one read into space, and reports whether more may be waiting.
func (n *conn) read(space []byte, handle func(datagram []byte)) (more bool, err error) {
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
func (n *conn) stage(r packet.Run) (first bool) {
	n.headers = appendFrameHeader(n.headers, r)
	n.parts = append(n.parts, n.headers[len(n.headers)-frameHeader:], r.Bytes)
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
		}
		sent, open = 0, n.backlog.Len() == 0
	}
	for open && err == nil && len(parts) > 0 {
		batch := min(len(parts), maxParts)
		sent, err = n.send(parts[:batch])
		for ; batch > 0 && sent >= frameHeader+len(parts[1]); batch -= 2 {
			sent, parts = sent-frameHeader-len(parts[1]), parts[2:]
		}
		open = batch == 0
	}
	n.keep(parts, sent)
	n.parts, n.headers = n.parts[:0], n.headers[:0]
	if n.confined {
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
func (n *conn) keep(parts [][]byte, sent int) {
	for ; len(parts) > 0; parts, sent = parts[2:], 0 {
		if sent > 0 || n.backlog.Len()+len(parts[1]) <= n.room {
			n.backlog.Write(parts[0][min(sent, frameHeader):])
			n.backlog.Write(parts[1][max(sent-frameHeader, 0):])
		}
	}
}
