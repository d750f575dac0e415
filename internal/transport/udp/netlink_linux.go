//go:build !portable

package udp

import (
	"encoding/binary"
	"net/netip"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// The standard library fetches the tables, but parses no nested attribute. That is done here by hand, since a
// netlink library would be linked into every trainer.

// dump asks the kernel for one of its routing tables, and returns the entries that parse takes.
func dump[T any](table int, parse func(body []byte) (T, bool)) (entries []T, err error) {
	text, err := syscall.NetlinkRIB(table, unix.AF_UNSPEC)
	if err != nil {
		return nil, os.NewSyscallError("netlink", err)
	}
	messages, err := syscall.ParseNetlinkMessage(text)
	for _, m := range messages {
		if entry, ok := parse(m.Data); ok && m.Header.Type != unix.NLMSG_DONE {
			entries = append(entries, entry)
		}
	}
	return entries, os.NewSyscallError("netlink", err)
}

// nextRecord splits off an attribute or a next hop. Both begin with their length, and are padded to four bytes.
func nextRecord(b []byte, header int) (record, rest []byte) {
	if len(b) < header {
		return nil, nil
	}
	n := int(binary.NativeEndian.Uint16(b))
	if n < header || n > len(b) {
		return nil, nil
	}
	return b[:n], b[min((n+3)&^3, len(b)):]
}

// attributes returns by type those that follow a header.
func attributes(body []byte, header int) map[uint16][]byte {
	all := map[uint16][]byte{}
	for a, rest := nextRecord(body[header:], unix.SizeofRtAttr); a != nil; a, rest = nextRecord(rest, unix.SizeofRtAttr) {
		all[binary.NativeEndian.Uint16(a[2:])&^unix.NLA_F_NESTED] = a[unix.SizeofRtAttr:]
	}
	return all
}

func number(b []byte) int {
	if len(b) < 4 {
		return 0
	}
	return int(binary.NativeEndian.Uint32(b))
}

func parseLink(body []byte) (link, bool) {
	if len(body) < unix.SizeofIfInfomsg {
		return link{}, false
	}
	a := attributes(body, unix.SizeofIfInfomsg)
	return link{
		index: number(body[4:]), flags: binary.NativeEndian.Uint32(body[8:]), name: unix.ByteSliceToString(a[unix.IFLA_IFNAME]),
		kind:   unix.ByteSliceToString(attributes(a[unix.IFLA_LINKINFO], 0)[unix.IFLA_INFO_KIND]),
		master: number(a[unix.IFLA_MASTER]), parent: number(a[unix.IFLA_LINK]),
		mtu: number(a[unix.IFLA_MTU]), foreignPeer: a[unix.IFLA_LINK_NETNSID] != nil,
	}, true
}

func parseAddress(body []byte) (linkAddress, bool) {
	if len(body) < unix.SizeofIfAddrmsg || body[2]&unix.IFA_F_DADFAILED != 0 { // another host has that one
		return linkAddress{}, false
	}
	a := attributes(body, unix.SizeofIfAddrmsg)
	own := a[unix.IFA_LOCAL] // where there is one, IFA_ADDRESS is the far end's
	if own == nil {
		own = a[unix.IFA_ADDRESS]
	}
	addr, ok := netip.AddrFromSlice(own)
	return linkAddress{addr.Unmap(), number(body[4:]), unix.ByteSliceToString(a[unix.IFA_LABEL])}, ok
}

// A gatewayRoute leads through other machines.
type gatewayRoute struct {
	links  []int
	source netip.Addr // invalid unless the route names one
}

func parseGatewayRoute(body []byte) (r gatewayRoute, ok bool) {
	if len(body) < unix.SizeofRtMsg {
		return r, false
	}
	via := func(a map[uint16][]byte, link int) {
		if a[unix.RTA_GATEWAY] != nil || a[unix.RTA_VIA] != nil {
			r.links = append(r.links, link)
		}
	}
	a := attributes(body, unix.SizeofRtMsg)
	via(a, number(a[unix.RTA_OIF]))
	const hopHeader = unix.SizeofRtNexthop
	for hop, rest := nextRecord(a[unix.RTA_MULTIPATH], hopHeader); hop != nil; hop, rest = nextRecord(rest, hopHeader) {
		via(attributes(hop, hopHeader), number(hop[4:]))
	}
	r.source, _ = netip.AddrFromSlice(a[unix.RTA_PREFSRC])
	return r, len(r.links) > 0
}
