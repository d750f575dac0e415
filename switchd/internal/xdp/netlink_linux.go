package xdp

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"syscall"

	"golang.org/x/sys/unix"
)

var native = binary.NativeEndian

// netlink reads the kernel's tables, and never writes to them.
type netlink struct {
	fd    int
	space []byte
}

func openNetlink() (*netlink, error) {
	// The kernel has answered by the time that a request is sent, so there is nothing to block for.
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.NETLINK_ROUTE)
	if err != nil {
		return nil, fmt.Errorf("open a netlink socket: %w", err)
	}
	return &netlink{fd: fd, space: make([]byte, 32<<10)}, nil
}

// A nextHop is where the kernel would send a packet.
type nextHop struct {
	index int // of the interface
	addr  netip.Addr
}

// route looks up a flow. Its ports choose among equal routes, and its source address may be invalid.
func (n *netlink) route(from, to netip.AddrPort) (next nextHop, source netip.Addr, ok bool) {
	request := make([]byte, unix.SizeofRtMsg)
	request[0], request[1] = family(to.Addr()), byte(to.Addr().BitLen())
	request = appendAttribute(request, unix.RTA_DST, to.Addr().AsSlice())
	if source = from.Addr(); source.IsValid() {
		request[2] = byte(source.BitLen())
		request = appendAttribute(request, unix.RTA_SRC, source.AsSlice())
	}
	request = appendAttribute(request, unix.RTA_IP_PROTO, []byte{unix.IPPROTO_UDP})
	request = appendAttribute(request, unix.RTA_SPORT, be.AppendUint16(nil, from.Port()))
	request = appendAttribute(request, unix.RTA_DPORT, be.AppendUint16(nil, to.Port()))
	head, found, err := n.get(unix.RTM_GETROUTE, request, unix.SizeofRtMsg)
	if err != nil || head[7] != unix.RTN_UNICAST || len(found[unix.RTA_OIF]) != 4 || found[unix.RTA_ENCAP] != nil {
		return nextHop{}, netip.Addr{}, false
	}
	next = nextHop{index: int(native.Uint32(found[unix.RTA_OIF])), addr: to.Addr()}
	if via := found[unix.RTA_VIA]; len(via) > 2 { // a gateway of the other family, after that family's number
		next.addr, _ = netip.AddrFromSlice(via[2:])
	} else if gateway, has := netip.AddrFromSlice(found[unix.RTA_GATEWAY]); has {
		next.addr = gateway
	}
	if !source.IsValid() {
		source, _ = netip.AddrFromSlice(found[unix.RTA_PREFSRC])
	}
	return next, source, true
}

// neighbour looks up a link address. The kernel checks a stale one only when it next sends to it itself.
func (n *netlink) neighbour(next nextHop) (addr linkAddr, stale, ok bool) {
	const usable = unix.NUD_REACHABLE | unix.NUD_STALE | unix.NUD_DELAY | unix.NUD_PROBE | unix.NUD_PERMANENT | unix.NUD_NOARP
	request := make([]byte, unix.SizeofNdMsg)
	request[0] = family(next.addr)
	native.PutUint32(request[4:], uint32(next.index))
	head, found, err := n.get(unix.RTM_GETNEIGH, appendAttribute(request, unix.NDA_DST, next.addr.AsSlice()), unix.SizeofNdMsg)
	if err != nil || len(found[unix.NDA_LLADDR]) != len(addr) {
		return linkAddr{}, false, false
	}
	state := native.Uint16(head[8:])
	return linkAddr(found[unix.NDA_LLADDR]), state&unix.NUD_STALE != 0, state&usable != 0
}

// link looks up an interface that is running.
func (n *netlink) link(index int) (addr linkAddr, mtu int, ok bool) {
	request := make([]byte, unix.SizeofIfInfomsg)
	native.PutUint32(request[4:], uint32(index))
	head, found, err := n.get(unix.RTM_GETLINK, request, unix.SizeofIfInfomsg)
	if err != nil || len(found[unix.IFLA_ADDRESS]) != len(addr) || len(found[unix.IFLA_MTU]) != 4 {
		return linkAddr{}, 0, false
	}
	return linkAddr(found[unix.IFLA_ADDRESS]), int(native.Uint32(found[unix.IFLA_MTU])), native.Uint32(head[8:])&unix.IFF_LOWER_UP != 0
}

// get asks for one entry, and returns its fixed part and its attributes. They are valid until the next call.
func (n *netlink) get(kind uint16, request []byte, headLen int) (head []byte, attributes map[uint16][]byte, err error) {
	message := make([]byte, unix.SizeofNlMsghdr)
	native.PutUint32(message, uint32(len(message)+len(request)))
	native.PutUint16(message[4:], kind)
	native.PutUint16(message[6:], unix.NLM_F_REQUEST)
	if _, err := unix.Write(n.fd, append(message, request...)); err != nil {
		return nil, nil, err
	}
	length, err := unix.Read(n.fd, n.space)
	if err != nil {
		return nil, nil, err
	}
	answers, err := syscall.ParseNetlinkMessage(n.space[:length])
	if err != nil || len(answers) != 1 || answers[0].Header.Type == unix.NLMSG_ERROR || len(answers[0].Data) < headLen {
		return nil, nil, errors.New("no such entry")
	}
	return answers[0].Data[:headLen], parseAttributes(answers[0].Data[headLen:]), nil
}

func appendAttribute(b []byte, kind uint16, value []byte) []byte {
	b = native.AppendUint16(native.AppendUint16(b, uint16(unix.SizeofRtAttr+len(value))), kind)
	return append(append(b, value...), make([]byte, -len(value)&3)...)
}

func parseAttributes(b []byte) map[uint16][]byte {
	attributes := map[uint16][]byte{}
	for len(b) >= unix.SizeofRtAttr {
		n := int(native.Uint16(b))
		if n < unix.SizeofRtAttr || n > len(b) {
			break
		}
		attributes[native.Uint16(b[2:])&^unix.NLA_F_NESTED] = b[unix.SizeofRtAttr:n]
		b = b[min((n+3)&^3, len(b)):]
	}
	return attributes
}

func family(a netip.Addr) byte {
	if a.Is4() {
		return unix.AF_INET
	}
	return unix.AF_INET6
}
