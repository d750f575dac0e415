// Package routing reads the kernel's tables, for those who send packets past its IP stack. It never writes to them.
package routing

import (
	"encoding/binary"
	"fmt"
	"net/netip"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// Tables are those of the network namespace in which Open was called. They must be closed.
type Tables struct{ conn *netlink.Conn }

// Open needs no privilege.
func Open() (*Tables, error) {
	conn, err := netlink.Dial(unix.NETLINK_ROUTE, nil)
	if err != nil {
		return nil, fmt.Errorf("open a netlink socket: %w", err)
	}
	return &Tables{conn}, nil
}

// Close does nothing to nil.
func (t *Tables) Close() {
	if t != nil {
		_ = t.conn.Close()
	}
}

// A Route is where the kernel would send a packet.
type Route struct {
	Device int
	Next   netip.Addr // the gateway, or else the destination
	Source netip.Addr
	MTU    int // 0 if the device's holds
}

// Route finds the plain unicast route of a UDP datagram. Rules and multipath routes may choose by its ports and
// its class. If its source address is invalid, the kernel chooses that too.
func (t *Tables) Route(from, to netip.AddrPort, class uint8) (r Route, ok bool) {
	head := unix.RtMsg{Family: Family(to.Addr()), Dst_len: uint8(to.Addr().BitLen()), Src_len: uint8(from.Addr().BitLen()), Tos: class}
	request := []netlink.Attribute{
		{Type: unix.RTA_DST, Data: to.Addr().AsSlice()},
		{Type: unix.RTA_IP_PROTO, Data: []byte{unix.IPPROTO_UDP}},
		{Type: unix.RTA_SPORT, Data: binary.BigEndian.AppendUint16(nil, from.Port())},
		{Type: unix.RTA_DPORT, Data: binary.BigEndian.AppendUint16(nil, to.Port())},
	}
	if from.Addr().IsValid() {
		request = append(request, netlink.Attribute{Type: unix.RTA_SRC, Data: from.Addr().AsSlice()})
	}
	found := get(t.conn, unix.RTM_GETROUTE, &head, request...)
	if found == nil || head.Type != unix.RTN_UNICAST || found[unix.RTA_ENCAP] != nil {
		return Route{}, false
	}
	metrics := byType(found[unix.RTA_METRICS])
	r = Route{Device: number(found[unix.RTA_OIF]), Next: to.Addr(), Source: from.Addr(), MTU: number(metrics[unix.RTAX_MTU])}
	gateway := found[unix.RTA_GATEWAY]
	if via := found[unix.RTA_VIA]; len(via) > 2 { // a gateway of the other family, after that family's number
		gateway = via[2:]
	}
	if addr, ok := netip.AddrFromSlice(gateway); ok {
		r.Next = addr
	}
	if !r.Source.IsValid() {
		r.Source, _ = netip.AddrFromSlice(found[unix.RTA_PREFSRC])
	}
	return r, true
}

// Neighbour finds the Ethernet address of a route's next hop. The kernel checks a stale one only when it next
// sends to it itself.
func (t *Tables) Neighbour(r Route) (addr [6]byte, stale, ok bool) {
	const usable = unix.NUD_REACHABLE | unix.NUD_STALE | unix.NUD_DELAY | unix.NUD_PROBE | unix.NUD_PERMANENT | unix.NUD_NOARP
	head := unix.NdMsg{Family: Family(r.Next), Ifindex: int32(r.Device)}
	found := get(t.conn, unix.RTM_GETNEIGH, &head, netlink.Attribute{Type: unix.NDA_DST, Data: r.Next.AsSlice()})
	if len(found[unix.NDA_LLADDR]) != len(addr) {
		return addr, false, false
	}
	return [6]byte(found[unix.NDA_LLADDR]), head.State&unix.NUD_STALE != 0, head.State&usable != 0
}

// Link finds the Ethernet address and the MTU of a device that has a carrier.
func (t *Tables) Link(device int) (addr [6]byte, mtu int, ok bool) {
	head := unix.IfInfomsg{Index: int32(device)}
	found := get(t.conn, unix.RTM_GETLINK, &head)
	if len(found[unix.IFLA_ADDRESS]) != len(addr) {
		return addr, 0, false
	}
	return [6]byte(found[unix.IFLA_ADDRESS]), number(found[unix.IFLA_MTU]), head.Flags&unix.IFF_LOWER_UP != 0
}

// EthernetMTU is 0 for a device of another kind. Unlike Link it never waits for the kernel's RTNL lock, which a
// change to any interface holds, so a datapath may call it.
func (t *Tables) EthernetMTU(device int) (mtu int) {
	socket, err := t.conn.SyscallConn()
	if err != nil {
		return 0
	}
	_ = socket.Control(func(fd uintptr) {
		var request unix.Ifreq
		ask := func(what uint) bool { return unix.IoctlIfreq(int(fd), what, &request) == nil }
		request.SetUint32(uint32(device))
		if ask(unix.SIOCGIFNAME) && ask(unix.SIOCGIFHWADDR) && request.Uint16() == unix.ARPHRD_ETHER && ask(unix.SIOCGIFMTU) {
			mtu = int(request.Uint32())
		}
	})
	return mtu
}

// Family is the kernel's number for the family of an address.
func Family(addr netip.Addr) uint8 {
	if addr.Is4() {
		return unix.AF_INET
	}
	return unix.AF_INET6
}

// get asks for one entry. It overwrites head with the answer's fixed part and returns its attributes, or nil if
// there is no answer.
func get(conn *netlink.Conn, kind netlink.HeaderType, head any, attributes ...netlink.Attribute) map[uint16][]byte {
	fixed, errHead := binary.Append(nil, binary.NativeEndian, head)
	rest, errRest := netlink.MarshalAttributes(attributes)
	if errHead != nil || errRest != nil {
		return nil
	}
	answers, err := conn.Execute(netlink.Message{Header: netlink.Header{Type: kind, Flags: netlink.Request}, Data: append(fixed, rest...)})
	if err != nil || len(answers) != 1 {
		return nil
	}
	n, err := binary.Decode(answers[0].Data, binary.NativeEndian, head)
	if err != nil {
		return nil
	}
	return byType(answers[0].Data[n:])
}

func byType(attributes []byte) map[uint16][]byte {
	decoder, err := netlink.NewAttributeDecoder(attributes)
	if err != nil {
		return nil
	}
	found := map[uint16][]byte{}
	for decoder.Next() {
		found[decoder.Type()] = decoder.Bytes()
	}
	return found
}

// number reads a value's first 32 bits, and is 0 for a value that is absent.
func number(value []byte) int {
	if len(value) < 4 {
		return 0
	}
	return int(binary.NativeEndian.Uint32(value))
}
