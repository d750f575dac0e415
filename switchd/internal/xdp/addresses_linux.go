package xdp

import (
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/cilium/ebpf"
)

// maxAddresses bounds the addresses that the program knows. The kernel serves any others.
const maxAddresses = 1024

// addresses are those of this machine on which the switch listens.
type addresses struct {
	bound   netip.Addr
	current map[netip.Addr]bool // exactly the keys of shared
	shared  *ebpf.Map
}

func newAddresses(bound netip.Addr) (*addresses, error) {
	shared, err := ebpf.NewMap(&ebpf.MapSpec{Name: "braid_addresses", Type: ebpf.Hash, KeySize: 16, ValueSize: 1, MaxEntries: maxAddresses})
	if err != nil {
		return nil, err
	}
	return &addresses{bound: bound, current: map[netip.Addr]bool{}, shared: shared}, nil
}

// refresh follows the kernel's list.
func (a *addresses) refresh() error {
	found, err := a.list()
	if err != nil {
		return err
	}
	for addr := range a.current {
		if !found[addr] {
			err = errors.Join(err, a.shared.Delete(addr.As16()))
			delete(a.current, addr)
		}
	}
	for addr := range found {
		if a.current[addr] || len(a.current) == maxAddresses {
			continue
		}
		if err := a.shared.Put(addr.As16(), uint8(0)); err != nil {
			return err
		}
		a.current[addr] = true
	}
	return err
}

func (a *addresses) list() (map[netip.Addr]bool, error) {
	all, err := net.InterfaceAddrs()
	if err != nil {
		return nil, fmt.Errorf("list this machine's addresses: %w", err)
	}
	found := map[netip.Addr]bool{}
	for _, each := range all {
		if prefix, err := netip.ParsePrefix(each.String()); err == nil && a.covers(prefix.Addr()) {
			found[prefix.Addr()] = true
		}
	}
	return found, nil
}

// covers reports whether the switch's socket takes what comes over a wire for an address of this machine.
func (a *addresses) covers(addr netip.Addr) bool {
	return onWire(addr) && (addr == a.bound || a.bound.IsUnspecified() && (a.bound.Is6() || addr.Is4()))
}
