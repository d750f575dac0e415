//go:build !portable

package udp

import (
	"encoding/binary"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

const readsMarks = true

type datapath struct {
	in, out batch
	space   []byte // that in receives into
	singly  unsegmented
}

func (c *Conn) prepare() {
	c.gso = !c.options.NoGSO && unix.SetsockoptInt(c.fd, unix.IPPROTO_UDP, unix.UDP_SEGMENT, 0) == nil
	c.gro = !c.options.NoGRO && unix.SetsockoptInt(c.fd, unix.IPPROTO_UDP, unix.UDP_GRO, 1) == nil
	size := (wire.MaxDatagram + 64) &^ 63
	c.in.n = maxMessages
	if c.gro {
		size, c.in.n = 1<<16, 8 // half of a core's cache, so that it is still there when it is read
	}
	c.space = make([]byte, c.in.n*size)
	for i := range c.in.n {
		c.in.set(i, c.receiveSpace(i))
	}
}

func (c *Conn) receiveSpace(i int) []byte {
	size := len(c.space) / c.in.n
	return c.space[i*size:][:size]
}

// Read passes one batch of datagrams to handle, which must not keep them. It reports whether more may be
// waiting. A datagram too long to be Braid's is passed on cut short, and so fails its checksum.
func (c *Conn) Read(handle func(from packet.Path, datagram []byte)) (more bool) {
	n, errno := c.in.call(unix.SYS_RECVMMSG, c.fd)
	if errno != 0 {
		c.unreadable(errno)
		return false
	}
	for i := range n {
		data := c.receiveSpace(i)[:c.in.headers[i].length]
		local, segment, class := parseControl(c.in.control(i)[:c.in.headers[i].Controllen])
		from := packet.Path{Remote: c.in.address(i), Local: local, Marked: class&ecnMarked == ecnMarked && isData(data)}
		for ; segment > 0 && len(data) > segment; data = data[segment:] {
			handle(from, data[:segment])
		}
		handle(from, data)
		c.in.set(i, c.receiveSpace(i))
	}
	return n == c.in.n
}

// parseControl finds the address that a message was sent to, the size of the datagrams coalesced in it, and
// its traffic class.
func parseControl(control []byte) (local netip.Addr, segment int, class byte) {
	for len(control) >= unix.CmsgLen(0) {
		h, data, rest, err := unix.ParseOneSocketControlMessage(control)
		control = rest
		switch {
		case err != nil:
			return local, segment, class
		case h.Level == unix.IPPROTO_UDP && h.Type == unix.UDP_GRO && len(data) >= 4:
			segment = int(binary.NativeEndian.Uint32(data))
		case h.Level == unix.IPPROTO_IP && h.Type == unix.IP_TOS && len(data) >= 1:
			class = data[0]
		case h.Level == unix.IPPROTO_IPV6 && h.Type == unix.IPV6_TCLASS && len(data) >= 4:
			class = byte(binary.NativeEndian.Uint32(data))
		default:
			local = parseLocal(h, data, local)
		}
	}
	return local, segment, class
}

// Write sends from the outbox until it is empty or the socket's buffer is full, and reports the latter.
// What the kernel refuses for good is dropped, as the network might have.
func (c *Conn) Write(out *packet.Outbox) (blocked bool) {
	for len(out.Runs()) > 0 {
		runs, offered := c.nextRuns(out.Runs())
		first := runs[0]
		if offered && c.cloner.Clone(runs) {
			out.Discard(len(runs) * len(first.Bytes))
			continue
		}
		c.stage(runs)
		n, errno := c.out.call(unix.SYS_SENDMMSG, c.source(first.Path.Source))
		if (errno == unix.EIO || errno == unix.EINVAL) && int(c.out.slots[0].iovec.Len) > first.Segment {
			n, errno = c.trySingly(first, errno)
		}
		switch errno {
		case 0:
			if offered && n == len(runs) {
				c.cloner.SentSingly()
			}
		case unix.EAGAIN:
			c.full = c.source(first.Path.Source)
			return true
		default:
			c.refused(first, errno)
			n = 1
		}
		sent := 0
		for i := range n {
			sent += int(c.out.slots[i].iovec.Len)
		}
		out.Discard(sent)
	}
	return false
}

// nextRuns returns either the copies that are next, which the Cloner is to be offered, or all before such copies.
// Packets thus leave in their order, whoever sends them.
func (c *Conn) nextRuns(all []packet.Run) (runs []packet.Run, copies bool) {
	if c.cloner == nil || !c.gso {
		return all, false
	}
	if n := all[0].Copies; n > 0 {
		return all[:1+min(n, maxMessages-1)], true
	}
	if i := slices.IndexFunc(all, func(r packet.Run) bool { return r.Copies > 0 }); i > 0 {
		return all[:i], false
	}
	return all, false
}

// trySingly sends the first datagram of a run that was refused. Only if that works was segmenting at fault:
// a blackhole route or a source address that has gone gives the same error, and must not cost GSO.
func (c *Conn) trySingly(r packet.Run, refusal unix.Errno) (int, unix.Errno) {
	c.stageMessage(0, r.Path, r.Bytes[:r.Segment], r.Segment)
	c.out.n = 1
	n, errno := c.out.call(unix.SYS_SENDMMSG, c.source(r.Path.Source))
	if errno != 0 {
		return n, errno
	}
	if c.singly == nil {
		c.singly = unsegmented{}
		c.log.Warn("the kernel cannot segment UDP on this path; sending its datagrams singly", "to", r.Path.Remote, "error", refusal)
	}
	c.singly.add(r.Path)
	return n, errno
}

// stage fills the batch from the first runs of one source port: one message for each run, or without GSO for
// each datagram.
func (c *Conn) stage(runs []packet.Run) {
	c.out.n = 0
	for _, r := range runs {
		whole := c.gso && (len(r.Bytes) <= r.Segment || !c.singly.take(r.Path))
		for rest := r.Bytes; len(rest) > 0; c.out.n++ {
			if c.out.n == maxMessages || r.Path.Source != runs[0].Path.Source {
				return
			}
			n := len(rest)
			if !whole {
				n = min(n, r.Segment)
			}
			c.stageMessage(c.out.n, r.Path, rest[:n], r.Segment)
			rest = rest[n:]
		}
	}
}

func (c *Conn) stageMessage(i int, to packet.Path, data []byte, segment int) {
	c.out.set(i, data)
	c.out.setAddress(i, to.Remote, c.inet6)
	control, field := c.out.control(i)[:0], []byte(nil)
	if len(data) > segment {
		control, field = appendControl(control, unix.IPPROTO_UDP, unix.UDP_SEGMENT, 2)
		binary.NativeEndian.PutUint16(field, uint16(segment))
	}
	c.out.headers[i].SetControllen(len(c.appendPath(control, to)))
}
