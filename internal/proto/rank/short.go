package rank

import (
	"math/bits"

	"github.com/braid-collectives/braid/internal/proto/collective"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// A small operation's time is its four crossings, to the leader and back. On the short path it has two: the leader
// sends its values to the switch like any other rank, and the switch finishes the sum.
//
// The switch may die when only some ranks have that result, and a sum made again could round differently. So the
// leader makes one only when it knows that no rank has the switch's, or ever will take it:
//
//   - its own values have come back unfinished. They went out once, so no sum can have been finished with them; or
//   - every other rank has sent it its partial directly, and thereby promised to take no result from the switch.
//
// A rank that has the result when it is asked for its partial sends that instead, so all keep theirs as a leader does.
type mandate struct {
	out      uint64            // the datagrams whose values the leader has sent, and not got back
	promised collective.Ledger // by datagram, once promises is set
	promises bool
}

// mayBeShort is the same on all ranks. Long stripes carry advice, and ranks that share a host merge before the switch.
func (g *Group) mayBeShort(f *flight) bool {
	op := f.op
	return op.number >= setupOperations && op.stripes() == 1 && !g.long(f) && !g.tiers.shared() && op.sig.Finishable(op.width)
}

// goesShort reports whether this rank sends a flight's values to a switch that is to finish it.
func (g *Group) goesShort(f *flight) bool { return f.short && f.via != nil && f.via.served == g.size }

// entrust sends the leader's own values to the switch.
func (g *Group) entrust(f *flight) {
	f.led.out = f.all()
	g.sendValues(f, f.via.hop, true)
}

// noteShort learns what a partial says beyond its values.
func (g *Group) noteShort(l *led, block int, d *wire.Data) {
	switch {
	case d.Ranks.Has(g.self.Rank):
		l.out &^= 1 << block
	case d.Short && !d.Switch && d.Ranks == wire.Only(d.Rank):
		if !l.promises {
			l.promises = true
			l.promised.Reset(l.datagrams, g.size)
		}
		l.promised.Admit(block, &d.Ranks)
	}
}

// awaits reports whether the leader cannot finish a datagram before it has a rank's promise.
func (l *led) awaits(datagram int, r wire.Rank) bool {
	return l.out&(1<<datagram) != 0 && !(l.promises && l.promised.Has(datagram, r))
}

// mayFinish reports whether the leader is sure that no rank takes a switch's result of a datagram.
func (g *Group) mayFinish(l *led, datagram int) bool {
	return l.out&(1<<datagram) == 0 || l.promises && l.promised.Count(datagram) == g.size-1
}

// takeShort reports whether this rank may take a result that it lacks, and if so keeps a copy for the others.
func (g *Group) takeShort(f *flight, datagram int, d *wire.Data) bool {
	if d.Switch && f.direct&(1<<datagram) != 0 {
		return false
	}
	l := f.led
	if l == nil && f.copies == nil {
		f.copies = g.newLed(f.op.layout, f.stripe)
		f.copies.end = f.end
	}
	if l == nil {
		l = f.copies
	} else {
		l.out &^= 1 << datagram
		g.node.stats.Partials++
		g.node.stats.Contributions += uint64(g.size - 1)
	}
	l.results[datagram] = g.node.fragments.Keep(d)
	l.results[datagram].HopLimit = hopLimit
	return true
}

// askForPromises is the leader's request, when the switch's results do not come.
func (g *Group) askForPromises(now packet.Time, f *flight) {
	for r := range g.others.All() {
		m := &wire.Repair{Partials: true, Operation: f.op.number, Block: f.first}
		for open := f.missing; open != 0; {
			if i := pop(&open); f.led.awaits(i, r) {
				m.Datagrams |= 1 << i
			}
		}
		if m.Datagrams != 0 {
			g.request(now, r, m)
		}
	}
}

// serveCopies answers a leader's request for partials with those results that this rank has from the switch.
func (g *Group) serveCopies(leader wire.Rank, m *wire.Repair, f *flight) {
	serve := func(l *led) {
		for asked := m.Datagrams; l != nil && l.number == m.Operation && l.leader == leader && asked != 0; asked &= asked - 1 {
			if i := bits.TrailingZeros64(asked); i < l.datagrams && l.results[i] != nil {
				g.resendResult(l, i, leader)
			}
		}
	}
	if f != nil {
		serve(f.copies)
	}
	for i := 0; f == nil && i < g.kept.Len(); i++ {
		serve(*g.kept.At(i))
	}
}
