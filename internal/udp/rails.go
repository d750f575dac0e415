package udp

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/braid-collectives/braid/wire"
)

// Bridges and tunnels of containers and virtual machines rarely lead to another host, so they are tried last.
var virtual = []string{"docker", "br-", "virbr", "veth", "cni", "flannel", "cali", "lxc", "lxd", "podman", "kube", "tun", "tap"}

// Interfaces is a snapshot of this machine's addresses.
type Interfaces []address

type address struct {
	netip.Addr
	datagram uint16
	virtual  bool
	link     string
}

// ListInterfaces returns the addresses of the interfaces that are up.
func ListInterfaces() (Interfaces, error) {
	links, err := net.Interfaces()
	if err != nil {
		return nil, fmt.Errorf("list network interfaces: %w", err)
	}
	var all Interfaces
	for _, link := range links {
		addrs, err := link.Addrs()
		if err != nil || link.Flags&net.FlagUp == 0 {
			continue
		}
		isVirtual := slices.ContainsFunc(virtual, func(prefix string) bool { return strings.HasPrefix(link.Name, prefix) })
		for _, a := range addrs {
			prefix, err := netip.ParsePrefix(a.String())
			if addr := prefix.Addr().Unmap(); err == nil && (addr.Is4() || !addr.IsLinkLocalUnicast()) {
				all = append(all, address{addr, datagramFor(addr, link.MTU), isVirtual || link.Flags&net.FlagRunning == 0, link.Name})
			}
		}
	}
	return all, nil
}

// Names lists the interfaces.
func (all Interfaces) Names() (names []string) {
	for _, a := range all {
		names = append(names, a.link)
	}
	return slices.Compact(names)
}

// NameOf returns the interface that has an address, or nothing.
func (all Interfaces) NameOf(addr netip.Addr) string {
	if i := slices.IndexFunc(all, func(a address) bool { return a.Addr == addr }); i >= 0 {
		return all[i].link
	}
	return ""
}

// Only keeps the interfaces whose names are wanted, and loopback.
func (all Interfaces) Only(wanted func(name string) bool) Interfaces {
	return slices.DeleteFunc(slices.Clone(all), func(a address) bool { return !a.IsLoopback() && !wanted(a.link) })
}

func datagramFor(a netip.Addr, mtu int) uint16 {
	headers := 48
	if a.Is4() {
		headers = 28
	}
	return uint16(min(max(mtu-headers, wire.MinDatagram), wire.MaxDatagram))
}

// source is the address from which the kernel would send to another. Finding it sends nothing.
func source(to netip.AddrPort) netip.Addr {
	c, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(to))
	if err != nil {
		return netip.Addr{}
	}
	defer func() { _ = c.Close() }()
	local, _ := c.LocalAddr().(*net.UDPAddr)
	return local.AddrPort().Addr().Unmap()
}

// Towards returns an address with the largest datagram that the interface which leads to it carries.
func (all Interfaces) Towards(to netip.AddrPort) wire.Rail {
	from := source(to)
	if i := slices.IndexFunc(all, func(a address) bool { return a.Addr == from }); i >= 0 {
		return wire.Rail{Addr: to, Datagram: all[i].datagram}
	}
	return wire.Rail{Addr: to, Datagram: datagramFor(to.Addr(), 1500)}
}

// Rails lists where a socket bound to an address can be reached: first on the interfaces that lead to the
// meeting points, then on other real ones, then on virtual ones, and last on loopback.
func (all Interfaces) Rails(bound netip.AddrPort, meetings []netip.AddrPort) []wire.Rail {
	if !bound.Addr().IsUnspecified() {
		return []wire.Rail{all.Towards(bound)}
	}
	var leads []netip.Addr
	for _, m := range meetings {
		leads = append(leads, source(m))
	}
	order := func(a address) int {
		switch {
		case slices.Contains(leads, a.Addr):
			return 0
		case a.virtual:
			return 3
		case a.Is4():
			return 1
		}
		return 2
	}
	usable := slices.DeleteFunc(slices.Clone(all), func(a address) bool { return a.IsLoopback() || bound.Addr().Is4() && !a.Is4() })
	slices.SortStableFunc(usable, func(a, b address) int { return order(a) - order(b) })
	var rails []wire.Rail
	for _, a := range usable {
		rail := wire.Rail{Addr: netip.AddrPortFrom(a.Addr, bound.Port()), Datagram: a.datagram}
		if len(rails) < wire.MaxRails-1 && !slices.Contains(rails, rail) {
			rails = append(rails, rail)
		}
	}
	return append(rails, all.Towards(netip.AddrPortFrom(Localhost, bound.Port())))
}
