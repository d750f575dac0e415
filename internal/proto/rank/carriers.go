package rank

import (
	"net/netip"
	"slices"

	"github.com/braid-collectives/braid/internal/proto/packet"
)

// noteSilence goes with each probe of a peer.
func (g *Group) noteSilence(now packet.Time, p *peer) {
	if g.node.Silent == nil || !p.silence.Asked(now) || now-p.silence.Since < 4*g.patience() {
		return
	}
	for i, rail := range p.rails {
		if p.proved == 0 || p.proved&(1<<i) != 0 {
			g.node.Silent(now, rail.Addr, p.silence.Since)
		}
	}
}

// IsSwitch reports whether an address is that of a switch which data may go through.
func (n *Node) IsSwitch(addr netip.AddrPort) bool {
	return slices.ContainsFunc(n.switches, func(s *knownSwitch) bool { return s.Addr == addr })
}

// Addresses returns where the other ranks were first reached: those on this host, and the rest.
func (g *Group) Addresses() (near, far []netip.AddrPort) {
	for r := range g.others.All() {
		if addr := g.peers[r].hop.Path.Remote; g.table.Cards[r].Host == g.node.Card.Host {
			near = append(near, addr)
		} else {
			far = append(far, addr)
		}
	}
	return near, far
}
