package rank

import (
	"github.com/braid-collectives/braid/aggregator"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// delegateMemory holds two windows in the widest form.
const delegateMemory = 8 * windowBytes

// delegate merges the partials of this rank's host or leaf, for the stripes where that falls to it, just
// as a switch would. What it passes on early or loses track of, repair makes good.
type delegate struct {
	tiers *tiers
	slots *aggregator.Table // nil until it is needed
}

// dutyOf returns the delegates of an operation's i-th stripe.
func (g *Group) dutyOf(l *layout, i uint64, leader wire.Rank) duty {
	d := duty{tiers: g.tiers, leader: leader, turn: uint64(l.number) + i}
	if l.sig.Collective == wire.Broadcast {
		d.handOn = l.stripes() > 2
	} else {
		d.turn = d.turn/uint64(g.size) + uint64(g.tiers.place[leader])
	}
	return d
}

// gathers returns how many ranks' partials this rank merges for a flight before it sends them on.
func (g *Group) gathers(f *flight) int {
	switch self := g.self.Rank; {
	case f.op.number < setupOperations || f.duty.ofHost(g.tiers.hostOf[self]) != self:
		return 1
	case f.via == nil && f.duty.ofLeaf(g.tiers.leaf(self)) == self:
		return g.tiers.leafSize(self)
	default:
		return len(g.tiers.mates(self))
	}
}

// flightLike returns a partial's flight, unless this rank made another call: then their delegates differ too.
func (g *Group) flightLike(l *wire.Label) *flight {
	if f := g.flightOf(l.Operation, l.Block, l.Leader); f != nil && f.op.sig == l.Signature {
		return f
	}
	return nil
}

// relayPartial takes in a partial that another rank leads.
func (g *Group) relayPartial(now packet.Time, d *wire.Data) error {
	if d.Operation < setupOperations || d.Switch {
		return wire.ErrMalformed
	}
	expected := g.size // until this rank's own values are in, more are always to come
	switch op, f := g.pending(d.Operation), g.flightLike(&d.Label); {
	case f != nil && int(d.Width) == op.width:
		expected = g.gathers(f)
	case !g.fitsLayout(d):
		return wire.ErrMalformed
	case d.Operation < g.status.Completed || op != nil && op.opened > 0 && op.indexOf(d.Block, d.Leader) < op.retired:
		return nil
	}
	g.merge(now, &d.Label, d.Payload, expected)
	return nil
}

func (g *Group) merge(now packet.Time, label *wire.Label, payload []byte, expected int) {
	if g.slots == nil {
		g.slots = aggregator.New(aggregator.Config{Memory: delegateMemory, Scalar: g.node.scalar(), Emit: g.passUp})
	}
	for one := *label; ; one.Block++ {
		var block []byte
		block, payload = one.Cut(payload)
		if g.slots.Add(now, g.self.Token, &one, block, expected); len(payload) == 0 {
			return
		}
	}
}

// passUp sends on what the slots give up. Before this rank has opened the stripe, it knows no way but the direct one.
func (g *Group) passUp(_ wire.Token, label *wire.Label, payload []byte) {
	h := g.peers[label.Leader].hop
	if f := g.flightLike(label); f != nil {
		h = g.upstream(f)
	}
	sendPartial(h, g.node.fragments.Copy(label, payload))
}

// passDown hands a result that has just come to the ranks that wait for it from this one.
func (g *Group) passDown(f *flight, d *wire.Data) {
	var result *packet.Fragment
	f.duty.children(g.self.Rank, d.Direct, func(r wire.Rank) {
		if d.Switch && d.Ranks.Has(r) {
			return
		}
		if result == nil {
			result = g.node.fragments.Keep(d)
		}
		g.peers[r].hop.Send(result)
	})
	result.Release()
}

func (g *Group) delegateDeadline() packet.Time {
	if g.slots == nil {
		return packet.Never
	}
	return g.slots.Deadline()
}

func (g *Group) expireDelegate(now packet.Time) {
	if now >= g.delegateDeadline() {
		g.slots.Expire(now)
	}
}

func (g *Group) countSlots(s *Stats) {
	if g.slots != nil {
		slots := g.slots.Stats()
		s.Merged, s.Expired = s.Merged+slots.Merged, s.Expired+slots.Expired
	}
}

func (g *Group) closeSlots() {
	if g.slots != nil {
		g.countSlots(&g.node.stats)
		g.slots.Close()
		g.slots = nil
	}
}
