package server

import (
	"net/netip"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/relay"
)

// SetPeers replaces Config.Peers while jobs run. Links to peers that stay are not touched, and a link that the
// other end names stays too. After an error nothing has changed.
func (s *Server) SetPeers(peers []string) error { return s.peers.set(peers, s.usePeers) }

func (s *Server) usePeers(addrs []netip.AddrPort) {
	s.datapath.each(func(now packet.Time, m *relay.Switch) { m.SetPeers(now, addrs) })
}

// followPeers is the watcher's.
func (s *Server) followPeers() error {
	unlinked := func() (addrs []netip.AddrPort) {
		s.datapath.shards[0].do(func(_ packet.Time, m *relay.Switch) { addrs = m.View().Links.Unlinked() })
		return addrs
	}
	return s.peers.refresh(s.watcher.ctx, unlinked, s.usePeers)
}
