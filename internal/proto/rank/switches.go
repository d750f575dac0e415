package rank

import (
	"net/netip"
	"slices"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// SetSwitches makes the given switches known, and forgets all others but those that are in use.
func (n *Node) SetSwitches(now packet.Time, rails []wire.Rail) {
	stale := func(s *knownSwitch) bool {
		return !n.Uses(s.Addr) && !slices.ContainsFunc(rails, func(r wire.Rail) bool { return r.Addr == s.Addr })
	}
	n.switches = slices.DeleteFunc(n.switches, stale)
	if g := n.group; g != nil {
		g.uplinks = slices.DeleteFunc(g.uplinks, func(u *uplink) bool { return !n.IsSwitch(u.Addr) })
	}
	for _, rail := range rails {
		n.AddSwitch(now, rail)
	}
}

// Uses reports whether the Node has a session with a switch at an address, or is being given one.
func (n *Node) Uses(addr netip.AddrPort) bool {
	u := n.group.uplinkAt(addr)
	return u != nil && (u.hop != nil || u.railOf != nil || u.attaching)
}

// SwitchAddresses lists the switches that are known.
func (n *Node) SwitchAddresses() (addrs []netip.AddrPort) {
	for _, s := range n.switches {
		addrs = append(addrs, s.Addr)
	}
	return addrs
}
