//go:build !linux || portable

package udp

import (
	"net"
	"net/netip"
	"strings"
)

// listAddresses has only flags and names to judge by.
func listAddresses() (all Interfaces, err error) {
	links, err := net.Interfaces()
	if err != nil {
		return nil, err
	}
	for _, link := range links {
		addrs, err := link.Addrs()
		if err != nil {
			return nil, err
		}
		for _, a := range addrs {
			prefix, err := netip.ParsePrefix(a.String())
			addr := prefix.Addr().Unmap()
			if err == nil && link.Flags&net.FlagUp != 0 {
				all = append(all, address{addr, datagramFor(addr, link.MTU), reachOf(link), link.Name, link.Name})
			}
		}
	}
	return all, nil
}

func reachOf(link net.Interface) reach {
	switch {
	case link.Flags&net.FlagRunning == 0:
		return unplugged
	case link.Flags&net.FlagPointToPoint != 0:
		return tunnel
	case strings.HasPrefix(link.Name, "bridge"): // as macOS calls those of virtual machines
		return inward
	}
	return network
}
