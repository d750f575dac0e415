package rank

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/braid-collectives/braid/wire"
)

// The parsers see that a packet agrees with itself. The functions here see that it agrees with the epoch.

// layoutOf returns the layout of a partial's operation, and false if the epoch cuts up no operation in that way.
// So its sums, which may be several times as long as its payload, fit a datagram.
func (g *Group) layoutOf(d *wire.Data) (layout, bool) {
	grid := g.gridOf(d.Operation)
	if grid.ranks == 0 || d.Operation > g.status.Entered+maxFlights {
		return layout{}, false
	}
	l := grid.layout(d.Operation, d.Signature)
	return l, int(d.Width) == l.width && d.Block < l.blocks
}

func (g *Group) fitsLayout(d *wire.Data) bool {
	_, ok := g.layoutOf(d)
	return ok
}

// offersUnusableTerms reports whether a packet would give the epoch a datagram that no rank can have measured.
func (g *Group) offersUnusableTerms(d *wire.Data) bool {
	if d.Operation != 0 || d.Block != 0 || len(d.Payload) < 4 {
		return false
	}
	datagram := int32(binary.LittleEndian.Uint32(d.Payload))
	return int(datagram) < cmp.Or(g.node.Geometry.Datagram, wire.MinDatagram) || datagram > wire.MaxDatagram
}

// mayFollow reports whether a decision describes an epoch that can come after this one: a new one, since its
// number goes into the keys, in which no process has two ranks.
func (g *Group) mayFollow(d *wire.Decision) bool {
	token := g.node.Key.Token(d.Epoch)
	if token == g.self.Token || slices.ContainsFunc(g.node.retired, func(r retired) bool { return r.self.Token == token }) {
		return false
	}
	if !g.plausible(&wire.Fault{Ranks: d.Gone}) || g.size-len(d.Gone)+len(d.Newcomers) > wire.MaxRanks {
		return false
	}
	for i, card := range d.Newcomers {
		_, member := g.table.Find(card.Nonce)
		if member || slices.ContainsFunc(d.Newcomers[:i], func(c wire.Card) bool { return c.Nonce == card.Nonce }) {
			return false
		}
	}
	return true
}
