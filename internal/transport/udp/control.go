package udp

import (
	"encoding/binary"
	"net/netip"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/braid-collectives/braid/internal/proto/packet"
)

// appendControl adds a zeroed control message with n bytes of data, and returns those too.
func appendControl(control []byte, level, kind int32, n int) (all, data []byte) {
	all = control[:len(control)+unix.CmsgSpace(n)]
	message := all[len(control):]
	clear(message)
	h := (*unix.Cmsghdr)(unsafe.Pointer(&message[0]))
	h.Level, h.Type = level, kind
	h.SetLen(unix.CmsgLen(n))
	return all, message[unix.CmsgLen(0):][:n]
}

// appendPath adds what a path asks for beyond its destination.
func (c *Conn) appendPath(control []byte, to packet.Path) []byte {
	if to.Class != 0 {
		level, kind, class := int32(unix.IPPROTO_IP), int32(unix.IP_TOS), to.Class.TrafficClass()
		if to.Remote.Addr().Is6() {
			level, kind = unix.IPPROTO_IPV6, unix.IPV6_TCLASS
		}
		if readsMarks {
			class |= ecnCapable
		}
		var field []byte
		control, field = appendControl(control, level, kind, 4)
		binary.NativeEndian.PutUint32(field, uint32(class))
	}
	return c.appendLocal(control, to.Local)
}

// appendLocal makes a wildcard socket answer from the address that it was reached on.
func (c *Conn) appendLocal(control []byte, local netip.Addr) []byte {
	var field []byte
	switch {
	case !local.IsValid():
	case c.inet6:
		control, field = appendControl(control, unix.IPPROTO_IPV6, unix.IPV6_PKTINFO, unix.SizeofInet6Pktinfo)
		*(*[16]byte)(field) = local.As16()
	default:
		control, field = appendControl(control, unix.IPPROTO_IP, unix.IP_PKTINFO, unix.SizeofInet4Pktinfo)
		*(*[4]byte)(field[4:]) = local.As4()
	}
	return control
}

// parseLocal returns the address that a control message says a datagram was sent to, if it is of that kind.
func parseLocal(h unix.Cmsghdr, data []byte, otherwise netip.Addr) netip.Addr {
	switch {
	case h.Level == unix.IPPROTO_IP && h.Type == unix.IP_PKTINFO && len(data) >= unix.SizeofInet4Pktinfo:
		return netip.AddrFrom4([4]byte(data[localInPktinfo:]))
	case h.Level == unix.IPPROTO_IPV6 && h.Type == unix.IPV6_PKTINFO && len(data) >= unix.SizeofInet6Pktinfo:
		return netip.AddrFrom16([16]byte(data)).Unmap()
	}
	return otherwise
}
