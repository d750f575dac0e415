//go:build !portable

package udp

import (
	"encoding/binary"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"
)

// NICs tells by which of this machine's NICs an address is reached. It may be used from any goroutine.
type NICs struct{ indexes []int }

// ListNICs returns those that the machine has now; none in a sandbox that does not tell.
func ListNICs() NICs {
	links, _ := dump(unix.RTM_GETLINK, parseLink)
	return nicsAmong(links)
}

func nicsAmong(links []link) (n NICs) {
	for _, l := range links {
		if l.isNIC(links) {
			n.indexes = append(n.indexes, l.index)
		}
	}
	return n
}

// isNIC reports whether all that leaves by a link shares one wire, or one bond. What leaves by a bridge of several
// ports does not.
func (l link) isNIC(all []link) bool {
	switch l.kind {
	case "", "ipoib", "bond", "team", "veth", "netkit", "macvlan", "ipvlan":
		return l.flags&unix.IFF_LOOPBACK == 0
	case "vlan":
		return slices.ContainsFunc(all, func(parent link) bool { return parent.index == l.parent && parent.isNIC(nil) })
	case "bridge":
		ports := slices.DeleteFunc(slices.Clone(all), func(port link) bool { return port.master != l.index })
		return len(ports) == 1 && ports[0].isNIC(nil)
	}
	return false
}

// Towards returns the number of the NIC that leads to an address, or 0 if that is no NIC or is not known. It sends
// nothing, and does not wait.
func (n NICs) Towards(to netip.Addr) uint32 {
	if index := routeLink(to.Unmap()); slices.Contains(n.indexes, index) {
		return uint32(index)
	}
	return 0
}

// routeLink asks the kernel for its route to an address, and returns the link of that; or 0.
func routeLink(to netip.Addr) int {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.NETLINK_ROUTE)
	if err != nil {
		return 0
	}
	defer func() { _ = unix.Close(fd) }()
	if _, err := unix.Write(fd, routeRequest(to)); err != nil {
		return 0
	}
	var answer [1024]byte
	n, _ := unix.Read(fd, answer[:]) // the kernel has answered within the write
	return parseRouteLink(answer[:max(0, n)])
}

func routeRequest(to netip.Addr) []byte {
	const attribute = unix.SizeofNlMsghdr + unix.SizeofRtMsg
	request := append(make([]byte, attribute+unix.SizeofRtAttr), to.AsSlice()...)
	binary.NativeEndian.PutUint32(request, uint32(len(request)))
	binary.NativeEndian.PutUint16(request[4:], unix.RTM_GETROUTE)
	binary.NativeEndian.PutUint16(request[6:], unix.NLM_F_REQUEST)
	route := request[unix.SizeofNlMsghdr:]
	route[0] = unix.AF_INET6
	if to.Is4() {
		route[0] = unix.AF_INET
	}
	route[1] = byte(to.BitLen())
	binary.NativeEndian.PutUint16(request[attribute:], uint16(len(request)-attribute))
	binary.NativeEndian.PutUint16(request[attribute+2:], unix.RTA_DST)
	return request
}

func parseRouteLink(message []byte) int {
	const header = unix.SizeofNlMsghdr + unix.SizeofRtMsg
	if len(message) < header || binary.NativeEndian.Uint16(message[4:]) != unix.RTM_NEWROUTE {
		return 0
	}
	return number(attributes(message, header)[unix.RTA_OIF])
}
