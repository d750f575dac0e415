package allreduce

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"strings"
	"syscall"

	"github.com/braid-collectives/braid/internal/site/setting"
	"github.com/braid-collectives/braid/internal/transport/udp"
	"github.com/braid-collectives/braid/wire"
)

// addressing is what the settings say of where this process may be reached.
type addressing struct {
	interfaces setting.Interfaces
	advertised []netip.Addr
	ports      setting.Ports

	interfacesText, portsText string // as they were given; empty allows any
}

func (a *addressing) parse(interfaces, advertise, ports string) error {
	a.interfacesText, a.portsText = interfaces, ports
	var errs [3]error
	a.interfaces, errs[0] = setting.ParseInterfaces(interfaces)
	a.advertised, errs[1] = parseAdvertised(advertise)
	a.ports, errs[2] = setting.ParsePorts(ports)
	return errors.Join(about("BRAID_INTERFACES", errs[0]), about("BRAID_ADVERTISE", errs[1]), about("BRAID_PORTS", errs[2]))
}

func parseAdvertised(text string) (addrs []netip.Addr, err error) {
	for _, word := range setting.List(text) {
		addr, err := netip.ParseAddr(strings.Trim(word, "[]"))
		addr = addr.Unmap()
		if err != nil || addr.Zone() != "" || !addr.IsGlobalUnicast() {
			return nil, fmt.Errorf("%q is not an IP address that another machine could send to (give no name and no port)", word)
		}
		if !slices.Contains(addrs, addr) {
			addrs = append(addrs, addr)
		}
	}
	if limit := wire.MaxRails - 1; len(addrs) > limit {
		return nil, fmt.Errorf("%d addresses, where the limit is %d", len(addrs), limit)
	}
	return addrs, nil
}

// listen opens an endpoint's socket, on a port that the settings allow.
func (a *addressing) listen(host netip.Addr, options udp.Options) (conn *udp.Conn, err error) {
	for port := range a.ports.ForRanks() {
		if conn, err = udp.Listen(netip.AddrPortFrom(host, port), options); !errors.Is(err, syscall.EADDRINUSE) {
			break
		}
	}
	switch {
	case a.portsText == "" || err == nil:
		return conn, err
	case errors.Is(err, syscall.EADDRINUSE):
		err = fmt.Errorf("every port for ranks in %s is taken: each rank on a machine needs one", a.portsText)
	}
	return nil, about("BRAID_PORTS", err)
}

// checkInterfaces refuses a choice that leaves nothing, unless it was made for another library, whose variable is source.
func (a *addressing) checkInterfaces(all udp.Interfaces, mayLeaveHost bool, source string, log *slog.Logger) error {
	if len(all) == 0 && mayLeaveHost && len(a.advertised) == 0 {
		log.Warn("the kernel lists no interfaces, so only the address that leads to the meeting point is offered: BRAID_ADVERTISE gives others")
	}
	if a.interfacesText == "" || all.Any(a.interfaces.Has) {
		return nil
	}
	err := fmt.Errorf("%q matches no interface that is up and has an address: there are %s", a.interfacesText, cmp.Or(strings.Join(all.Names(), ", "), "none"))
	if source == "" {
		return about("BRAID_INTERFACES", err)
	}
	log.Warn("ignoring "+source, "why", err)
	a.interfacesText, a.interfaces = "", setting.Interfaces{}
	return nil
}

// rails lists the addresses to put on this process's card. The last is always on loopback.
func (a *addressing) rails(all udp.Interfaces, bound netip.AddrPort, meetings []netip.AddrPort) []wire.Rail {
	own := all.Only(a.interfaces.Has).Rails(bound, meetings)
	if len(a.advertised) == 0 || !bound.Addr().IsUnspecified() {
		return own
	}
	var rails []wire.Rail
	for _, addr := range a.advertised {
		// One that is not this machine's is taken to lead to its best interface.
		i := max(0, slices.IndexFunc(own, func(r wire.Rail) bool { return r.Addr.Addr() == addr }))
		rails = append(rails, wire.Rail{Addr: netip.AddrPortFrom(addr, bound.Port()), Datagram: own[i].Datagram})
	}
	return append(rails, own[len(own)-1])
}

// behindNAT turns a rendezvous at this process's advertised address into one that it can listen on and reach.
func (a *addressing) behindNAT(e udp.Endpoint) *udp.Endpoint {
	if slices.ContainsFunc(e.Addrs, func(at netip.AddrPort) bool { return slices.Contains(a.advertised, at.Addr()) }) {
		return &udp.Endpoint{Addrs: append([]netip.AddrPort{netip.AddrPortFrom(udp.Localhost, e.Addrs[0].Port())}, e.Addrs...), Named: true}
	}
	return &e
}
