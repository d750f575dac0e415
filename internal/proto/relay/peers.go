package relay

import (
	"net/netip"
	"slices"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// SetPeers changes the neighbours that the Switch asks for a link. Links to those that stay are not touched,
// and neither are links that the other end asked for.
func (s *Switch) SetPeers(now packet.Time, peers []netip.AddrPort) {
	s.now = now
	s.dials = slices.DeleteFunc(s.dials, func(d *dial) bool {
		if slices.Contains(peers, d.addr) {
			return false
		}
		delete(s.dialled, d.addr)
		if l := s.linkAt[d.addr]; l != nil && l.ours {
			s.tell(l.hop, &wire.Pulse{Leave: true})
			s.part(l)
		}
		return true
	})
	s.dial(peers)
}

// Unlinked lists the peers that the Switch is still asking for a link.
func (s *Switch) Unlinked() (addrs []netip.AddrPort) {
	for _, d := range s.dials {
		if d.id != s.id && !slices.ContainsFunc(s.links, func(l *link) bool { return l.id == d.id }) && s.linkAt[d.addr] == nil {
			addrs = append(addrs, d.addr)
		}
	}
	return addrs
}

func (s *Switch) dial(peers []netip.AddrPort) {
	for _, addr := range peers {
		if s.dialled[addr] == nil {
			s.dialled[addr] = &dial{addr: addr, pause: firstDial}
			s.dials, s.linksAt = append(s.dials, s.dialled[addr]), 0
		}
	}
}

// part ends a link that has not failed. If this end still wants it, it asks anew.
func (s *Switch) part(l *link) {
	s.Log.Info("link closed", "peer", l.hop.Path.Remote, "name", l.name)
	s.linksAt = min(s.linksAt, s.now)
	s.disconnect(l)
}
