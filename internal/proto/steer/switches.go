package steer

import (
	"cmp"
	"log/slog"
	"net/netip"
	"slices"

	"github.com/braid-collectives/braid/internal/proto/hop"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/session"
	"github.com/braid-collectives/braid/wire"
)

// Switches is what a rank remembers of its switches from one epoch to the next.
type Switches struct {
	Failures uint64 // times that one in use stopped working

	port    *hop.Port
	log     *slog.Logger
	known   []*known
	service wire.Service
}

// known is one address of a switch.
type known struct {
	wire.Rail
	remote  session.Remote
	failed  bool         // and has not been used since
	service wire.Service // its latest word
}

// NewSwitches returns a list with no switch.
func NewSwitches(port *hop.Port, log *slog.Logger) *Switches { return &Switches{port: port, log: log} }

// Set makes the given switches known, and forgets all others but those for which keep holds.
func (s *Switches) Set(rails []wire.Rail, keep func(netip.AddrPort) bool) {
	s.known = slices.DeleteFunc(s.known, func(k *known) bool {
		return !keep(k.Addr) && !slices.ContainsFunc(rails, func(r wire.Rail) bool { return r.Addr == k.Addr })
	})
	for _, rail := range rails {
		if !s.Has(rail.Addr) {
			s.known = append(s.known, &known{Rail: rail})
		}
	}
}

// Has reports whether an address is that of a switch which data may go through.
func (s *Switches) Has(addr netip.AddrPort) bool {
	return slices.ContainsFunc(s.known, func(k *known) bool { return k.Addr == addr })
}

// Addresses lists them.
func (s *Switches) Addresses() (addrs []netip.AddrPort) {
	for _, k := range s.known {
		addrs = append(addrs, k.Addr)
	}
	return addrs
}

// Service returns the latest word of a switch. It holds on the direct path too, and after that switch has gone.
func (s *Switches) Service() wire.Service {
	service := s.service
	service.Reason = cmp.Or(service.Reason, "no switch with a policy has served it")
	return service
}

// adopt takes in a switch's word. Of several switches the one that has a policy counts.
func (s *Switches) adopt(from *known, service wire.Service) {
	if service == from.service || !service.Governed && s.service.Governed && !from.service.Governed {
		return
	}
	from.service, s.service = service, service
	s.port.Marks[0] = 0
	if service.Governed {
		s.port.Marks[0] = packet.MarkOf(service.DSCP)
		s.log.Info("service level", "level", service.Level, "dscp", service.DSCP, "why", service.Reason, "switch", from.Addr)
	}
}
