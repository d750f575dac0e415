package rank

import (
	"cmp"
	"slices"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/lb"
	"github.com/braid-collectives/braid/wire"
)

// sharing divides the stripes among switches and the direct path by load, such that all ranks choose alike and partials meet.
//
// A rank cannot act on its own view of the load. Instead each leader puts its view into its stripe's first
// result, and every rank follows that advice from exactly one window further on: the first position at
// which all are sure to have it.
type sharing struct {
	shares   lb.Shares
	advice   packet.Queue[dueAdvice]
	race     race
	spread   bool      // long stripes use all shards
	eligible []*uplink // reused
}

type dueAdvice struct {
	from   uint64 // it holds for stripes that end here or later
	advice lb.Advice
}

// switchesFor lists, of the switches that serve both this rank and a leader, those that serve the most
// ranks, in an order that does not depend on how each rank lists them. For a long stripe their shards may follow.
func (g *Group) switchesFor(number wire.Operation, leader wire.Rank, long bool) []*uplink {
	best := g.eligible[:0]
	for _, u := range g.uplinks {
		switch {
		case number < setupOperations || u.served < 2 || !u.serves(g.self.Rank) || !u.serves(leader):
		case len(best) == 0 || u.served > best[0].served:
			best = append(best[:0], u)
		case u.served == best[0].served:
			best = append(best, u)
		}
	}
	slices.SortFunc(best, func(a, b *uplink) int { return cmp.Compare(a.id, b.id) })
	if long && g.spread {
		best = g.withShards(best)
	}
	g.eligible = best
	return best[:min(len(best), int(spreadAdvice)-1)]
}

// poolStripes is how many stripes this rank wants in a window. Where there are several switches each takes
// in its stripes from every rank at once, and the others' links idle unless that is a small part of a window.
func (g *Group) poolStripes(datagram int) int {
	ids := map[wire.Nonce]bool{}
	for _, u := range g.uplinks {
		if u.sized() {
			ids[u.id] = true
		}
	}
	if len(ids) < 2 {
		return 0
	}
	return min(8*g.size, windowBytes/datagram/minStripe)
}

// long reports whether a flight's stripe is long enough to load a path, and so to show anything of it.
func (g *Group) long(f *flight) bool {
	return f.op.number >= setupOperations && f.datagrams >= min(minStripe, g.agreed.stripe)
}

// via chooses the switch for the next flight, or nil for the direct path.
func (g *Group) via(f *flight) *uplink {
	switches := g.switchesFor(f.op.number, f.leader, g.long(f))
	if len(switches) == 0 || g.long(f) && g.shares.Direct(int(f.leader)) {
		return nil
	}
	return switches[g.shares.Pick(len(switches))]
}

// takeShare is called for every flight that is opened, whichever path it could take.
func (g *Group) takeShare(now packet.Time, f *flight) {
	if f.leader == g.self.Rank && g.long(f) {
		g.startRace(now, f)
	}
	g.shares.Take(int(f.leader), g.long(f))
}

func (g *Group) advise(now packet.Time, number wire.Operation) lb.Advice {
	advice := spreadAdvice
	if !g.wantsSpread() {
		advice = g.complain(now, number)
	}
	if g.race.lost {
		advice |= lb.Spill
	}
	return advice
}

// complain names this rank's slowest switch, if it is well behind the quickest.
func (g *Group) complain(now packet.Time, number wire.Operation) (advice lb.Advice) {
	switches := g.switchesFor(number, g.self.Rank, true)
	if len(switches) < 2 {
		return 0
	}
	least, most := packet.Never, packet.Time(0)
	for i, u := range switches {
		delay := u.hop.Delay(now)
		if least = min(least, delay); delay > most {
			most, advice = delay, lb.Advice(i+1)
		}
	}
	if most-least <= 2*g.node.port.QueueTarget() {
		return 0
	}
	return advice
}

// keepAdvice notes the advice of a flight that has landed.
func (g *Group) keepAdvice(f *flight) {
	if g.long(f) {
		g.advice.Push(dueAdvice{f.end + uint64(g.agreed.window), f.advice})
	}
}

// followAdvice brings the shares up to a stripe's end, which must be within the window.
func (g *Group) followAdvice(end uint64) {
	for g.advice.Len() > 0 && g.advice.At(0).from <= end {
		advice := g.advice.Pop().advice
		if advice&^lb.Spill == spreadAdvice {
			g.spread, advice = true, advice&lb.Spill
		}
		g.shares.Follow(advice, g.agreed.window/g.agreed.stripe)
	}
}
