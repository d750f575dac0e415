package udp

import (
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/braid-collectives/braid/wire"
)

const usualMTU = 1500

func datagramFor(a netip.Addr, mtu int) uint16 {
	headers := 48
	if a.Is4() {
		headers = 28
	}
	return uint16(min(max(mtu-headers, wire.MinDatagram), wire.MaxDatagram))
}

// source is the address from which the kernel would send to another. Finding it sends nothing.
func source(to netip.AddrPort) netip.Addr {
	family := unix.AF_INET6
	if to.Addr().Is4() {
		family = unix.AF_INET
	}
	fd, err := newSocket(family)
	if err != nil {
		return netip.Addr{}
	}
	defer func() { _ = unix.Close(fd) }()
	if unix.Connect(fd, sockaddr(to, false)) != nil {
		return netip.Addr{}
	}
	local, _ := unix.Getsockname(fd)
	return addrOf(local).Addr()
}

// Towards returns an address with the largest datagram that the interface which leads to it carries.
func (all Interfaces) Towards(to netip.AddrPort) wire.Rail {
	if i := all.index(source(to)); i >= 0 {
		return wire.Rail{Addr: to, Datagram: all[i].datagram}
	}
	return wire.Rail{Addr: to, Datagram: datagramFor(to.Addr(), usualMTU)}
}

// Rails lists where a socket bound to an address can be reached: first at the addresses that lead to the
// meeting points, then at others by their reach, and last on loopback.
func (all Interfaces) Rails(bound netip.AddrPort, meetings []netip.AddrPort) []wire.Rail {
	if !bound.Addr().IsUnspecified() {
		return []wire.Rail{all.Towards(bound)}
	}
	usable := slices.Clone(all)
	var leads []netip.Addr
	for _, m := range meetings {
		lead := source(m)
		leads = append(leads, lead)
		if len(all) == 0 && lead.IsValid() { // in a sandbox that lists none, these are all that is known
			usable = append(usable, address{Addr: lead, datagram: datagramFor(lead, usualMTU)})
		}
	}
	usable = slices.DeleteFunc(usable, func(a address) bool { return a.IsLoopback() || bound.Addr().Is4() && !a.Is4() })
	var rails []wire.Rail
	for _, a := range usable.best(wire.MaxRails-1, leads) {
		rails = append(rails, wire.Rail{Addr: netip.AddrPortFrom(a.Addr, bound.Port()), Datagram: a.datagram})
	}
	return append(rails, all.Towards(netip.AddrPortFrom(Localhost, bound.Port())))
}

// best returns at most n addresses, the most promising first. Where there are more, it spreads its bets: the leads
// have a place, then one address of each reach that may leave the host, then one of each such link,
// then one that seems not to, and then the rest.
func (all Interfaces) best(n int, leads []netip.Addr) (chosen Interfaces) {
	promise := func(a address) int {
		switch {
		case slices.Contains(leads, a.Addr):
			return -1
		case a.Is4():
			return 2 * int(a.reach)
		}
		return 2*int(a.reach) + 1
	}
	byPromise := func(a, b address) int { return promise(a) - promise(b) }
	sorted := slices.SortedStableFunc(slices.Values(all), byPromise)
	newReach := func(a address) bool {
		return !slices.ContainsFunc(chosen, func(b address) bool { return b.reach == a.reach })
	}
	newLink := func(a address) bool {
		return !slices.ContainsFunc(chosen, func(b address) bool { return b.link == a.link })
	}
	for _, deserves := range []func(address) bool{
		func(a address) bool { return slices.Contains(leads, a.Addr) },
		func(a address) bool { return a.reach < inward && newReach(a) },
		func(a address) bool { return a.reach < inward && newLink(a) },
		func(a address) bool { return a.reach == inward && newReach(a) },
		func(address) bool { return true },
	} {
		for _, a := range sorted {
			if len(chosen) < n && chosen.index(a.Addr) < 0 && deserves(a) {
				chosen = append(chosen, a)
			}
		}
	}
	slices.SortStableFunc(chosen, byPromise)
	return chosen
}
