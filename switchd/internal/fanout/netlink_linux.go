package fanout

import (
	"encoding/binary"

	"golang.org/x/sys/unix"
)

var native = binary.NativeEndian

// A netlink socket asks the kernel one thing at a time, without allocating. The kernel answers within the send.
type netlink struct {
	fd     int
	buffer [4096]byte
}

func openNetlink(protocol int) (*netlink, error) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, protocol)
	if err != nil {
		return nil, err
	}
	return &netlink{fd: fd}, nil
}

// begin returns a request to append to, which overwrites the last answer.
func (n *netlink) begin() []byte { return n.buffer[:unix.NLMSG_HDRLEN] }

// ask returns the attributes that follow so many fixed bytes in the answer, and those; or nil if it is an error.
func (n *netlink) ask(kind uint16, request []byte, fixed int) (head, attributes []byte) {
	clear(request[:unix.NLMSG_HDRLEN])
	native.PutUint32(request, uint32(len(request)))
	native.PutUint16(request[4:], kind)
	native.PutUint16(request[6:], unix.NLM_F_REQUEST)
	if _, err := unix.Write(n.fd, request); err != nil {
		return nil, nil
	}
	size, err := unix.Read(n.fd, n.buffer[:])
	if err != nil || size < unix.NLMSG_HDRLEN+fixed || native.Uint16(n.buffer[4:]) == unix.NLMSG_ERROR {
		return nil, nil
	}
	body := n.buffer[unix.NLMSG_HDRLEN:size]
	return body[:fixed], body[fixed:]
}

func (n *netlink) close() {
	if n != nil {
		_ = unix.Close(n.fd)
	}
}

func appendAttribute(b []byte, kind uint16, value []byte) []byte {
	b = native.AppendUint16(native.AppendUint16(b, uint16(unix.SizeofRtAttr+len(value))), kind)
	var padding [3]byte
	return append(append(b, value...), padding[:-len(value)&3]...)
}

// attribute returns the value of the first of a kind, or nil.
func attribute(all []byte, kind uint16) []byte {
	for len(all) >= unix.SizeofRtAttr {
		size := int(native.Uint16(all))
		if size < unix.SizeofRtAttr || size > len(all) {
			break
		}
		if native.Uint16(all[2:])&^unix.NLA_F_NESTED == kind {
			return all[unix.SizeofRtAttr:size]
		}
		all = all[min((size+3)&^3, len(all)):]
	}
	return nil
}

// number reads a value's first 32 bits, and is 0 for a value that is absent.
func number(value []byte) uint32 {
	if len(value) < 4 {
		return 0
	}
	return native.Uint32(value)
}
