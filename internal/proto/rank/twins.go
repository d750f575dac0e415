package rank

import (
	"net/netip"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// twin returns the uplink under whose address this switch is already in use, if there is one. This uplink
// then starts no session of its own, but becomes a further rail of that one's.
func (u *uplink) twin() *uplink {
	if u.first != nil {
		return u.first.railOf.shardAt(u.shard)
	}
	for _, v := range u.g.uplinks {
		if v != u && v.id == u.id && (v.hop != nil || v.attaching) {
			return v
		}
	}
	return nil
}

// joinTwin handles an answer to a knock. Repeating the twin's Attach from here gives the switch the
// rail, and the answer to that gives it to this rank.
func (u *uplink) joinTwin(now packet.Time, twin *uplink, m *wire.Attached) {
	switch {
	case twin.hop == nil:
	case m.Attempt == 0:
		u.ask(twin.attempt, 0)
	case m.Attempt == twin.attempt && m.Session == twin.hop.First:
		twin.hop.AddRail(packet.Path{Remote: u.Addr})
		u.railOf, u.failed = twin, false
		u.askSoon(now) // for when the session ends
	}
}

// sessionAt returns the uplink whose session a switch's packet from an address belongs to.
func (g *Group) sessionAt(addr netip.AddrPort, shard uint8) *uplink {
	u := g.uplinkAt(addr)
	if u != nil && u.hop == nil {
		u = u.twin()
	}
	return u.shardAt(shard)
}

// tell sends a control packet to the switch, on every rail.
func (u *uplink) tell(m wire.Message) {
	for path := range u.hop.Paths() {
		u.g.send(u.hop, path, m)
	}
}
