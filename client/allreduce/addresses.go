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
}

func (s *settings) parseAddressing() error {
	var errs [3]error
	s.interfaces, errs[0] = setting.ParseInterfaces(s.Interfaces)
	s.advertised, errs[1] = parseAdvertised(s.Advertise)
	s.ports, errs[2] = setting.ParsePorts(s.Ports)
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
func (s *settings) listen(host netip.Addr, log *slog.Logger) (conn *udp.Conn, err error) {
	options := udp.Options{Buffer: s.SocketBuffer, NoGSO: s.off.GSO, NoGRO: s.off.GRO, TrafficClass: s.TrafficClass, Log: log}
	for port := range s.ports.ForRanks() {
		if conn, err = udp.Listen(netip.AddrPortFrom(host, port), options); !errors.Is(err, syscall.EADDRINUSE) {
			break
		}
	}
	switch {
	case s.Ports == "" || err == nil:
		return conn, err
	case errors.Is(err, syscall.EADDRINUSE):
		err = fmt.Errorf("every port for ranks in %s is taken: each rank on a machine needs one", s.Ports)
	}
	return nil, about("BRAID_PORTS", err)
}

// checkInterfaces refuses a choice that leaves nothing, unless it was made for another library.
func (s *settings) checkInterfaces(all udp.Interfaces) error {
	if len(all) == 0 && s.mayLeaveHost() && len(s.advertised) == 0 {
		s.Logger.Warn("the kernel lists no interfaces, so only the address that leads to the meeting point is offered: BRAID_ADVERTISE gives others")
	}
	if s.Interfaces == "" || all.Any(s.interfaces.Has) {
		return nil
	}
	err := fmt.Errorf("%q matches no interface that is up and has an address: there are %s", s.Interfaces, cmp.Or(strings.Join(all.Names(), ", "), "none"))
	source := s.sourceOf("BRAID_INTERFACES")
	if source == "" {
		return about("BRAID_INTERFACES", err)
	}
	s.Logger.Warn("ignoring "+source, "why", err)
	s.Interfaces, s.interfaces = "", setting.Interfaces{}
	return nil
}

// rails lists the addresses to put on this process's card. The last is always on loopback.
func (s *settings) rails(all udp.Interfaces, bound netip.AddrPort, meetings []netip.AddrPort) []wire.Rail {
	own := all.Only(s.interfaces.Has).Rails(bound, meetings)
	if len(s.advertised) == 0 || !bound.Addr().IsUnspecified() {
		return own
	}
	var rails []wire.Rail
	for _, addr := range s.advertised {
		// One that is not this machine's is taken to lead to its best interface.
		i := max(0, slices.IndexFunc(own, func(r wire.Rail) bool { return r.Addr.Addr() == addr }))
		rails = append(rails, wire.Rail{Addr: netip.AddrPortFrom(addr, bound.Port()), Datagram: own[i].Datagram})
	}
	return append(rails, own[len(own)-1])
}
