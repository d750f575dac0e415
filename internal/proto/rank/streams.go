package rank

import (
	"net/netip"

	"github.com/braid-collectives/braid/internal/proto/hop"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/steer"
	"github.com/braid-collectives/braid/wire"
)

func (c *Config) reach(addr netip.AddrPort) Reach {
	if c.Reach == nil {
		return ByUDP
	}
	return c.Reach(addr)
}

// AcceptStream returns a Stream for a connection that another rank has dialled, or nil if that is not of this epoch.
func (n *Node) AcceptStream(now packet.Time, from wire.Sender, opening *wire.Opening) *hop.Stream {
	g := n.group
	if n.closed || g == nil || from.Token != g.self.Token || from.Switch {
		return nil
	}
	if h, _ := g.hopOf(netip.AddrPort{}, from); h != nil {
		return h.AcceptStream(now, opening)
	}
	return nil
}

// streams is a Node as its hops' streams see it. Only the hops of its latest Group are open.
type streams struct{ node *Node }

// wanted is how many a hop dials. Both ends of one between ranks do.
func (s streams) wanted(h *hop.Hop) int {
	n := s.node
	reach := n.reach(h.Path.Remote)
	switch {
	case !h.ToRank && n.Transports&steer.SwitchTCP != 0:
		return max(1, n.Streams/max(1, n.group.uplinks.Serving()))
	case h.ToRank && n.Transports&steer.DirectTCP != 0 && reach != ByMemory && reach != ByRelay:
		return max(1, n.Streams/(2*(h.Size-1)))
	}
	return 0
}

// Place implements hop.Receiver.
func (s streams) Place(_ packet.Time, h *hop.Hop, head *wire.Data, length int) *packet.Fragment {
	g := s.node.group
	if from, _ := g.hopOf(h.Path.Remote, head.Sender); from != h || head.Token != g.self.Token || !head.Within(g.Size()) {
		s.node.stats.Drops[packet.Malformed]++
		return nil
	}
	if f := g.engine.Place(head); f != nil {
		return f
	}
	return s.node.buffers.fragments.Get(&head.Label, length)
}

// Frame implements hop.Receiver.
func (s streams) Frame(now packet.Time, h *hop.Hop, d *wire.Data) {
	g := s.node.group
	if _, u := g.hopOf(h.Path.Remote, d.Sender); u != nil {
		u.Heard(now)
	}
	if err := g.deliver(now, d); err != nil {
		s.node.stats.Drops.Unparsed(err)
	}
}
