package rank

import (
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// finish makes a datagram's result at its leader, and sends it to all. In a ReduceScatter the values stay
// here, and one empty result tells the others when the whole stripe is done.
func (g *Group) finish(l *led, f *flight, datagram int) {
	op, first := f.op, l.first+wire.Block(datagram*l.per)
	own := l.part(op.source(l.leader), first, l.per)
	if l.sig.Collective == wire.ReduceScatter {
		if g.reduce(l, datagram, l.part(op.Dst, first, l.per), own); f.missing != 0 {
			return
		}
		datagram, own = 0, nil
	}
	label := l.label(wire.KindResult, &l.stripe, datagram, &l.audience)
	via := f.via
	if via != nil && !via.serves(g.self.Rank) {
		via = nil
	}
	label.Advice, label.Direct = f.advice, via == nil
	var result *packet.Fragment
	switch {
	case !l.sig.Reduces():
		result = g.node.fragments.Copy(&label, own)
	case l.per == 1 && len(own) > 0 && l.sums[datagram] != nil: // the sum is as long as its result, and becomes it
		result = l.sums[datagram].Hold()
		result.Label = label
		g.reduce(l, datagram, result.Payload, own)
	default:
		result = g.node.fragments.Get(&label, len(own))
		g.reduce(l, datagram, result.Payload, own)
	}
	if l.sig.Collective != wire.Broadcast {
		op.store(l.leader, first, result.Payload)
	}
	result.HopLimit = hopLimit
	l.results[datagram] = result
	g.publish(l, f, datagram, via)
}

// reduce adds this rank's own values to a datagram's sums last, and rounds once into dst, which may be own.
func (g *Group) reduce(l *led, datagram int, dst, own []byte) {
	for block := datagram * l.per; len(own) > 0; block++ {
		n := min(len(own), l.width*l.sig.Type.Size())
		if !l.ledger.Has(block, g.self.Rank) {
			g.fold(l, block, own[:n], false, g.size == 1)
		}
		g.node.Kernels.Of(l.sig).Finish(dst[:n], l.sums[block].Payload, g.size)
		l.sums[block].Release()
		l.sums[block], dst, own = nil, dst[n:], own[n:]
	}
}

// publish sends a result through a switch to the hosts that the switch serves, and straight to the rest.
func (g *Group) publish(l *led, f *flight, datagram int, via *uplink) {
	result := l.results[datagram]
	send := func(r wire.Rank) { g.peers[r].hop.Send(result) }
	if via == nil {
		l.direct |= 1 << datagram
	} else {
		via.hop.Send(result)
	}
	if l.number < setupOperations {
		for r := range g.others.All() {
			send(r)
		}
		return
	}
	f.duty.children(g.self.Rank, via == nil, send)
	for host := 0; via != nil && via.served < g.size && host < len(g.tiers.hosts); host++ {
		if r := f.duty.ofHost(host); !via.serves(r) {
			send(r)
		}
	}
}
