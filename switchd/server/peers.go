package server

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	"github.com/braid-collectives/braid/internal/packet"
	"github.com/braid-collectives/braid/internal/relay"
	"github.com/braid-collectives/braid/internal/udp"
	"github.com/braid-collectives/braid/wire"
)

// SetPeers replaces Config.Peers while jobs run. Links to peers that stay are not touched, and a link that the
// other end names stays too. After an error nothing has changed.
func (s *Server) SetPeers(peers []string) error {
	addrs, err := resolvePeers(peers, s.addr.Addr(), s.open)
	if err != nil {
		return err
	}
	s.each(func(now packet.Time, m *relay.Switch) { m.SetPeers(now, addrs) })
	return nil
}

// resolvePeers returns one address for each peer: its first that a socket bound to local can send to.
func resolvePeers(peers []string, local netip.Addr, open bool) ([]netip.AddrPort, error) {
	if len(peers) > wire.MaxNeighbours {
		return nil, fmt.Errorf("%d peers, where the limit is %d", len(peers), wire.MaxNeighbours)
	}
	var addrs []netip.AddrPort
	for _, peer := range peers {
		e, err := udp.Resolve(context.Background(), peer)
		if err != nil {
			return nil, fmt.Errorf("peer: %w", err)
		}
		e = e.Dialable()
		i := slices.IndexFunc(e.Addrs, func(a netip.AddrPort) bool {
			return local == netip.IPv6Unspecified() || a.Addr().Is4() == local.Is4() && (a.Addr().IsLoopback() || !local.IsLoopback())
		})
		switch {
		case e.Addrs[0].Port() == 0:
			return nil, fmt.Errorf("peer %q has port 0, which nobody can be reached on", peer)
		case !open && !e.Loopback():
			return nil, fmt.Errorf("peer %q is not a loopback address, and there is no key: give --key-file, or --insecure on a network that you trust", peer)
		case i < 0:
			return nil, fmt.Errorf("peer %q cannot be reached from %v, where this switch listens", peer, local)
		}
		addrs = append(addrs, e.Addrs[i])
	}
	return addrs, nil
}
