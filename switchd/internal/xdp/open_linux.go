package xdp

import (
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/braid-collectives/braid/internal/transport/loop"
	"github.com/braid-collectives/braid/switchd/internal/release"
	"github.com/braid-collectives/braid/switchd/internal/routing"
)

var (
	errOccupied = errors.New("another XDP program is attached: stop its owner, or remove it with `ip link set dev NAME xdp off`")
	errMemlock  = errors.New("too little memory may be locked: give CAP_IPC_LOCK, or raise `ulimit -l` to 8 MiB for each queue and each interface")
)

// Open attaches to the interfaces, for the switch whose UDP socket is bound to addr. The Carrier must be closed.
// Ports are the socket's, by Path.Source. It is left to send from any that is not among them.
func Open(interfaces []string, addr netip.AddrPort, log *slog.Logger, ports ...uint16) (loop.Carrier, error) {
	if len(ports) == 0 {
		ports = []uint16{addr.Port()}
	}
	c := &carrier{addr: addr, ports: ports, log: log, table: newTable(), closing: make(chan struct{})}
	err := c.find(interfaces)
	if err == nil {
		err = c.open()
	}
	if err != nil {
		c.release()
		return nil, fmt.Errorf("xdp: %w", explain(err))
	}
	return c, nil
}

// find checks the arguments, before anything needs a privilege.
func (c *carrier) find(interfaces []string) error {
	if bound := c.addr.Addr(); !bound.IsUnspecified() && !onWire(bound) || c.addr.Port() == 0 {
		return fmt.Errorf("no other machine can reach %v: listen on an interface's address, or on all", c.addr)
	}
	if len(interfaces) == 0 {
		return errors.New("no interface is named: give at least one")
	}
	for _, name := range interfaces {
		d, err := findDevice(name)
		if err != nil {
			return fmt.Errorf("%q: %w", name, err)
		}
		if !slices.ContainsFunc(c.devices, func(other *device) bool { return other.Index == d.Index }) {
			c.devices = append(c.devices, d)
		}
	}
	return nil
}

func (c *carrier) open() (err error) {
	if c.own, err = newAddresses(c.addr.Addr()); err != nil {
		return err
	}
	if err = c.own.refresh(); err != nil {
		return err
	}
	if c.kernel, err = routing.Open(); err != nil {
		return err
	}
	for _, d := range c.devices {
		if err := d.open(filter{port: c.addr.Port(), own: c.own.shared}, c.log); err != nil {
			return fmt.Errorf("%q: %w", d.Name, err)
		}
	}
	return nil
}

func explain(err error) error {
	switch {
	case release.Lacking(err, release.Version{Major: 5, Minor: 18}), errors.Is(err, unix.EAFNOSUPPORT), errors.Is(err, unix.ENOSYS):
		return fmt.Errorf("this needs Linux 5.18 or later, with eBPF and CONFIG_XDP_SOCKETS: %w", err)
	case errors.Is(err, os.ErrPermission):
		return fmt.Errorf("this needs root, or the capabilities CAP_BPF, CAP_NET_ADMIN, CAP_NET_RAW and CAP_IPC_LOCK: %w", err)
	}
	return err
}

// release undoes as much as open did.
func (c *carrier) release() {
	for _, d := range c.devices {
		d.close()
	}
	c.kernel.Close()
	if c.own != nil {
		_ = c.own.shared.Close()
	}
}
