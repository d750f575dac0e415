//go:build !portable

package udp

import (
	"cmp"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"
)

// A link is a network device.
type link struct {
	index, master int
	parent        int // of a VLAN
	name          string
	kind          string // as in `ip link add type`; hardware has none
	flags         uint32
	mtu           int
	foreignPeer   bool // its other end is in another namespace
}

// A linkAddress is an address as the kernel lists it.
type linkAddress struct {
	netip.Addr
	link  int
	label string
}

// gateways is what the routes through a gateway leave by: links, and source addresses where they name one.
type gateways struct {
	links   map[int]bool
	sources map[netip.Addr]bool
}

func listAddresses() (Interfaces, error) {
	links, err := dump(unix.RTM_GETLINK, parseLink)
	if err != nil {
		return nil, err
	}
	addrs, err := dump(unix.RTM_GETADDR, parseAddress)
	if err != nil {
		return nil, err
	}
	routes, _ := dump(unix.RTM_GETROUTE, parseGatewayRoute) // without them, the kinds of link still say most
	g := gateways{map[int]bool{}, map[netip.Addr]bool{}}
	for _, r := range routes {
		g.sources[r.source] = true
		for _, index := range r.links {
			g.links[index] = true
		}
	}
	return judge(links, addrs, g), nil
}

// judge lists the addresses of the links that are up, link by link.
func judge(links []link, addrs []linkAddress, g gateways) (all Interfaces) {
	byLink := map[int][]linkAddress{}
	for _, a := range addrs {
		byLink[a.link] = append(byLink[a.link], a)
	}
	for _, l := range links {
		if l.flags&unix.IFF_UP == 0 || len(byLink[l.index]) == 0 {
			continue
		}
		own := l.reach(links)
		for _, a := range byLink[l.index] {
			r := own
			if r != tunnel && r != unplugged && (g.links[l.index] || g.sources[a.Addr]) {
				r = network
			}
			all = append(all, address{a.Addr, datagramFor(a.Addr, l.mtu), r, l.name, cmp.Or(a.label, l.name)})
		}
	}
	return all
}

var tunnelKinds = []string{
	"tun", "wireguard", "ovpn", "ovpn-dco", "vxlan", "geneve", "ipip", "sit", "ip6tnl", "gre", "gretap", "ip6gre", "ip6gretap",
	"vti", "vti6", "xfrm", "ppp",
}

// reach judges a link by its kind, and a bridge by its ports.
func (l link) reach(all []link) reach {
	switch {
	case l.flags&unix.IFF_RUNNING == 0:
		return unplugged
	case slices.Contains(tunnelKinds, l.kind):
		return tunnel
	case l.kind == "bridge":
		best := inward
		for _, port := range all {
			if guest := port.kind == "tun" || port.kind == "veth" || port.kind == "netkit"; port.master == l.index && !guest {
				best = min(best, port.reach(nil))
			}
		}
		return best
	case l.kind == "veth" && l.foreignPeer, l.kind == "netkit" && l.foreignPeer:
		return nextDoor
	case l.kind == "veth", l.kind == "netkit", l.kind == "dummy", l.flags&unix.IFF_LOOPBACK != 0:
		return inward
	}
	return network
}
