package rank

import (
	"github.com/braid-collectives/braid/internal/proto/collective"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/worth"
	"github.com/braid-collectives/braid/wire"
)

// beginWorth tells the meter which hops take a link. In a group on one host, the loopback is the link.
func (g *Group) beginWorth() {
	place := worth.Place{Size: g.Size(), Sharing: 1, Datagram: g.setup.terms.Datagram}
	near := g.view.Where(func(r wire.Rank) bool { return g.table.Cards[r].Host == g.node.Card.Host })
	if g.setup.inMemory {
		place = worth.Place{}
	}
	if len(near) < g.Size()-1 || g.setup.inMemory {
		place.Sharing += len(near)
		for _, r := range near {
			g.peers.At(r).Hop.OnHost = true
		}
	}
	g.node.meter.Begin(place, g.node.port.Traffic)
}

func (g *Group) countCollective(now packet.Time, op *collective.Operation) {
	m := &g.node.meter
	m.Count(op.Signature.Collective, len(op.Dst), len(op.Src))
	for r := 0; op.Parts != nil && r < g.Size(); r++ {
		g.countMessage(wire.Rank(r), len(op.Parts.Out[r])+len(op.Parts.In[r]))
	}
	m.Complete(now, op.Length(), g.node.port.Traffic)
}

// countMessage counts values that go straight between this rank and another.
func (g *Group) countMessage(peer wire.Rank, bytes int) {
	if bytes > 0 && g.view.Others.Has(peer) && !g.peers.At(peer).Hop.OnHost {
		g.node.meter.Pass(bytes)
	}
}

// meter returns the Node's, brought up to date.
func (g *Group) meter() *worth.Meter {
	if g.calls.Len() == 0 && !g.view.Broken() {
		g.node.meter.Settle(g.node.port.Traffic)
	}
	return &g.node.meter
}

func (g *Group) epochWorth(now packet.Time) wire.Worth {
	return g.meter().Epoch(now, g.calls.ProgressAt())
}

// Worth is what the Node has moved in all its epochs.
func (n *Node) Worth(now packet.Time) wire.Worth {
	if n.group == nil {
		return wire.Worth{}
	}
	return n.group.meter().Total(now, n.group.calls.ProgressAt())
}
