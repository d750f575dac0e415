//go:build !linux || portable

package udp

import (
	"errors"
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

const (
	readsPerTurn = 64
	readsMarks   = false
)

// This datapath makes a system call for each datagram.
type datapath struct{ space, control []byte }

func (c *Conn) prepare() {
	c.space, c.control = make([]byte, wire.MaxDatagram+1), make([]byte, unix.CmsgSpace(unix.SizeofInet6Pktinfo)+unix.CmsgSpace(4))
}

// Read passes one batch of datagrams to handle, which must not keep them. It reports whether more may be
// waiting. A datagram too long to be Braid's is passed on cut short, and so fails its checksum.
func (c *Conn) Read(handle func(from packet.Path, datagram []byte)) (more bool) {
	for range readsPerTurn {
		n, controlLen, _, sender, err := unix.Recvmsg(c.fd, c.space, c.control, 0)
		if errno, failed := errors.AsType[unix.Errno](err); failed {
			c.unreadable(errno)
			return false
		}
		from := packet.Path{Remote: addrOf(sender)}
		if controlLen >= unix.CmsgLen(0) {
			if h, data, _, err := unix.ParseOneSocketControlMessage(c.control[:controlLen]); err == nil {
				from.Local = parseLocal(h, data, netip.Addr{})
			}
		}
		handle(from, c.space[:n])
	}
	return true
}

// Write sends from the outbox until it is empty or the socket's buffer is full, and reports the latter.
// What the kernel refuses for good is dropped, as the network might have.
func (c *Conn) Write(out *packet.Outbox) (blocked bool) {
	for len(out.Runs()) > 0 {
		r := out.Runs()[0]
		fd := c.source(r.Path.Source)
		datagram := r.Bytes[:min(len(r.Bytes), r.Segment)]
		to := sockaddr(r.Path.Remote, c.inet6)
		err := unix.Sendmsg(fd, datagram, c.appendPath(c.control[:0], r.Path), to, 0)
		if errors.Is(err, unix.EINVAL) && (r.Path.Local.IsValid() || r.Path.Class != 0) { // not every kernel lets an IPv6 socket choose an IPv4 source
			err = unix.Sendto(fd, datagram, 0, to)
		}
		errno, _ := errors.AsType[unix.Errno](err)
		switch errno {
		case 0, unix.ENOBUFS: // macOS reports so that the interface's queue was full
		case unix.EINTR:
			continue
		case unix.EAGAIN:
			c.full = fd
			return true
		default:
			c.refused(r, errno)
		}
		out.Discard(len(datagram))
	}
	return false
}
