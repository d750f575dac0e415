package fanout

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/braid-collectives/braid/internal/proto/packet"
)

const (
	routeLifetime = 2 * time.Second
	maxRoutes     = 1 << 14
)

// A route has the order for copies on one path. Where no copy may go, its largest is 0.
type route struct {
	order   order
	largest int // UDP payload
	expires time.Duration
}

// A router asks the kernel where a socket bound to addr would send, and remembers for a while.
type router struct {
	addr          netip.AddrPort
	routes        map[packet.Path]*route
	tables, ipsec *netlink // ipsec is nil if the kernel has none

	encrypts bool
	recheck  time.Duration
}

func newRouter(addr netip.AddrPort) (r *router, err error) {
	r = &router{addr: addr, routes: map[packet.Path]*route{}}
	if r.tables, err = openNetlink(unix.NETLINK_ROUTE); err != nil {
		return nil, err
	}
	if r.ipsec, err = openNetlink(unix.NETLINK_XFRM); err != nil && !errors.Is(err, unix.EPROTONOSUPPORT) {
		r.close()
		return nil, err
	}
	return r, nil
}

func (r *router) close() {
	r.tables.close()
	r.ipsec.close()
}

func (r *router) find(now time.Duration, to packet.Path) *route {
	found := r.routes[to]
	if found == nil {
		if len(r.routes) == maxRoutes {
			clear(r.routes)
		}
		found = new(route)
		r.routes[to] = found
	}
	if now >= found.expires {
		*found = r.resolve(to)
		found.expires = now + routeLifetime
	}
	return found
}

// mayEncrypt reports whether IPsec has any policy for output. Clones would pass it by, and leave in the clear.
func (r *router) mayEncrypt(now time.Duration) bool {
	const getPolicyCounts, policyCounts = 0x25, 1 // XFRM_MSG_GETSPDINFO, XFRMA_SPD_INFO
	if r.ipsec != nil && now >= r.recheck {
		_, answer := r.ipsec.ask(getPolicyCounts, native.AppendUint32(r.ipsec.begin(), 0), 4)
		counts := attribute(answer, policyCounts) // for input, for output, and more
		r.encrypts, r.recheck = len(counts) < 8 || number(counts[4:]) > 0, now+routeLifetime
	}
	return r.encrypts
}

func (r *router) resolve(to packet.Path) route {
	remote, source := to.Remote.Addr(), to.Local
	if !source.IsValid() && !r.addr.Addr().IsUnspecified() {
		source = r.addr.Addr()
	}
	if to.Source != 0 || !remote.IsGlobalUnicast() || remote.Is4In6() || source.IsValid() && source.Is4() != remote.Is4() {
		return route{}
	}
	head, answer := r.tables.ask(unix.RTM_GETROUTE, r.request(source, to), unix.SizeofRtMsg)
	if head == nil || head[unsafe.Offsetof(unix.RtMsg{}.Type)] != unix.RTN_UNICAST || attribute(answer, unix.RTA_ENCAP) != nil {
		return route{}
	}
	if !source.IsValid() {
		source, _ = netip.AddrFromSlice(attribute(answer, unix.RTA_PREFSRC))
	}
	if !source.IsGlobalUnicast() {
		return route{}
	}
	o := newOrder(netip.AddrPortFrom(source, r.addr.Port()), to)
	o.device, o.hop = number(attribute(answer, unix.RTA_OIF)), hopAt(gateway(answer, remote))
	mtu := r.ethernetMTU(o.device)
	if own := number(attribute(attribute(answer, unix.RTA_METRICS), unix.RTAX_MTU)); own != 0 {
		mtu = min(mtu, int(own))
	}
	return route{order: o, largest: max(mtu-headersOf(remote), 0)}
}

// request names the whole flow, since rules and multipath routes may choose by any of it.
func (r *router) request(source netip.Addr, to packet.Path) []byte {
	var scratch [16]byte
	remote := to.Remote.Addr()
	head := [unix.SizeofRtMsg]byte{familyOf(remote), byte(remote.BitLen()), byte(source.BitLen()), to.Class.TrafficClass()}
	b := appendAttribute(append(r.tables.begin(), head[:]...), unix.RTA_DST, appendAddr(scratch[:0], remote))
	if source.IsValid() {
		b = appendAttribute(b, unix.RTA_SRC, appendAddr(scratch[:0], source))
	}
	b = appendAttribute(b, unix.RTA_IP_PROTO, []byte{unix.IPPROTO_UDP})
	b = appendAttribute(b, unix.RTA_SPORT, binary.BigEndian.AppendUint16(scratch[:0], r.addr.Port()))
	return appendAttribute(b, unix.RTA_DPORT, binary.BigEndian.AppendUint16(scratch[:0], to.Remote.Port()))
}

func gateway(answer []byte, remote netip.Addr) netip.Addr {
	value := attribute(answer, unix.RTA_GATEWAY)
	if via := attribute(answer, unix.RTA_VIA); len(via) > 2 { // of the other family, which comes first
		value = via[2:]
	}
	if addr, ok := netip.AddrFromSlice(value); ok {
		return addr
	}
	return remote
}

// ethernetMTU is 0 for a device of another kind: tunnels may need more of a route than a clone has.
func (r *router) ethernetMTU(device uint32) int {
	var request struct { // struct ifreq
		name  [unix.IFNAMSIZ]byte
		value [24]byte
	}
	ask := func(what uintptr) bool {
		_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(r.tables.fd), what, uintptr(unsafe.Pointer(&request)))
		return errno == 0
	}
	native.PutUint32(request.value[:], device)
	if ask(unix.SIOCGIFNAME) && ask(unix.SIOCGIFHWADDR) && native.Uint16(request.value[:]) == unix.ARPHRD_ETHER && ask(unix.SIOCGIFMTU) {
		return int(number(request.value[:]))
	}
	return 0
}

// headersOf is the length of IP's and UDP's.
func headersOf(remote netip.Addr) int {
	if remote.Is4() {
		return 20 + 8
	}
	return 40 + 8
}
