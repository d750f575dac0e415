package fanout

import (
	"net/netip"
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/switchd/internal/routing"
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
	addr   netip.Addr
	ports  []uint16 // by Path.Source
	routes map[packet.Path]*route
	tables *routing.Tables
	ipsec  routing.IPsec

	encrypts bool
	recheck  time.Duration
}

func newRouter(addr netip.Addr, ports []uint16) (r *router, err error) {
	r = &router{addr: addr, ports: ports, routes: map[packet.Path]*route{}}
	if r.tables, err = routing.Open(); err != nil {
		return nil, err
	}
	if r.ipsec, err = routing.OpenIPsec(); err != nil {
		r.close()
		return nil, err
	}
	return r, nil
}

func (r *router) close() {
	r.tables.Close()
	r.ipsec.Close()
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
	if now >= r.recheck {
		r.encrypts = r.ipsec.MayEncrypt()
		r.recheck = now + routeLifetime
	}
	return r.encrypts
}

func (r *router) resolve(to packet.Path) route {
	remote, source := to.Remote.Addr(), to.Local
	if !source.IsValid() && !r.addr.IsUnspecified() {
		source = r.addr
	}
	if int(to.Source) >= len(r.ports) || !remote.IsGlobalUnicast() || remote.Is4In6() || source.IsValid() && source.Is4() != remote.Is4() {
		return route{}
	}
	found, ok := r.tables.Route(netip.AddrPortFrom(source, r.ports[to.Source]), to.Remote, to.Class.TrafficClass())
	if !ok || !found.Source.IsGlobalUnicast() {
		return route{}
	}
	o := newOrder(netip.AddrPortFrom(found.Source, r.ports[to.Source]), to)
	o.device, o.hop = uint32(found.Device), hopAt(found.Next)
	mtu := r.tables.EthernetMTU(found.Device) // tunnels may need more of a route than a clone has
	if found.MTU != 0 {
		mtu = min(mtu, found.MTU)
	}
	return route{order: o, largest: max(mtu-headersOf(remote), 0)}
}

// headersOf is the length of IP's and UDP's.
func headersOf(remote netip.Addr) int {
	if remote.Is4() {
		return 20 + 8
	}
	return 40 + 8
}
