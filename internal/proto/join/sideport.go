package join

import (
	"net/netip"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// sideAfter so many requests with no answer, each goes a second time, and asks to be answered from another port.
const sideAfter = 3

// A sideSearch looks for a port of a switch whose answers arrive, while those from its listening port do not.
type sideSearch struct {
	owed     int   // requests since the last answer from the listening port
	source   uint8 // the latest that was asked for
	answered bool  // since then
}

// next returns the port that a copy of a request is to ask for, if there is to be one. It keeps to a port that works.
func (s *sideSearch) next(to netip.AddrPort, m wire.Message) (wire.SidePort, bool) {
	switch m.(type) {
	case *wire.Lookup, *wire.Attach, *wire.Peer: // nobody but a switch has such ports
		s.owed++
	default:
		return wire.SidePort{}, false
	}
	if s.owed <= sideAfter || to.Addr().IsLoopback() {
		return wire.SidePort{}, false
	}
	if !s.answered {
		s.source = s.source%(packet.MaxSources-1) + 1
	}
	s.answered = false
	return wire.SidePort{Source: s.source, Port: to.Port()}, true
}

func (s *sideSearch) heard(from wire.SidePort) {
	if from.Source == 0 {
		s.owed = 0
	} else {
		s.source, s.answered = from.Source, true
	}
}
