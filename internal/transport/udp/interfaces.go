package udp

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"syscall"
)

// A reach is what an address is likely to lead to, the most promising first.
type reach uint8

const (
	network  reach = iota // a NIC, what is stacked on one, or whatever has a gateway behind it
	nextDoor              // a veth into another namespace, which may be a container's host as well as a host's container
	tunnel
	inward // a bridge of containers or virtual machines, or a device with no wire at all
	unplugged
)

// Interfaces is a snapshot of this machine's addresses.
type Interfaces []address

type address struct {
	netip.Addr
	datagram uint16
	reach    reach
	link     string
	label    string // an alias such as eth0:1, or else the link's name
}

// ListInterfaces returns the addresses of the interfaces that are up, or none in a sandbox that does not tell.
func ListInterfaces() (Interfaces, error) {
	all, err := listAddresses()
	switch {
	case errors.Is(err, syscall.EPERM), errors.Is(err, syscall.EACCES), errors.Is(err, syscall.EAFNOSUPPORT):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("list network interfaces: %w", err)
	}
	return slices.DeleteFunc(all, func(a address) bool { return a.Is6() && a.IsLinkLocalUnicast() }), nil
}

// Names lists the interfaces and their aliases.
func (all Interfaces) Names() (names []string) {
	for _, a := range all {
		if !slices.Contains(names, a.label) {
			names = append(names, a.label)
		}
	}
	return names
}

// NameOf returns the interface or alias that has an address, or nothing.
func (all Interfaces) NameOf(addr netip.Addr) string {
	if i := all.index(addr); i >= 0 {
		return all[i].label
	}
	return ""
}

func (all Interfaces) index(addr netip.Addr) int {
	return slices.IndexFunc(all, func(a address) bool { return a.Addr == addr })
}

// A Choice is given the names of an address, its interface's and its alias, and reports whether it is wanted.
type Choice func(names ...string) bool

// Any reports whether an address is wanted.
func (all Interfaces) Any(wanted Choice) bool {
	return slices.ContainsFunc(all, func(a address) bool { return wanted(a.link, a.label) })
}

// Only keeps the addresses that are wanted, and loopback.
func (all Interfaces) Only(wanted Choice) Interfaces {
	return slices.DeleteFunc(slices.Clone(all), func(a address) bool { return !a.IsLoopback() && !wanted(a.link, a.label) })
}
