package rank

import (
	"slices"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// flightOf returns the flight that holds a block, if there is one.
func (g *Group) flightOf(number wire.Operation, b wire.Block, leader wire.Rank) *flight {
	op := g.pending(number)
	if op == nil || op.opened == 0 {
		return nil
	}
	index := op.indexOf(b, leader)
	if index < op.retired || index >= op.opened {
		return nil
	}
	if f := g.flights.At(int(op.firstFlight + index - g.landed)); f.leader == leader {
		return f
	}
	return nil
}

// collect takes in a result. One for no flight is a late copy: none can exist before this rank has contributed.
func (g *Group) collect(now packet.Time, d *wire.Data) error {
	f := g.flightOf(d.Operation, d.Block, d.Leader)
	if f == nil {
		return nil
	}
	if g.offersUnusableTerms(d) {
		return wire.ErrMalformed
	}
	op, block := f.op, int(d.Block-f.first)
	if d.Signature != op.sig || int(d.Width) != op.width || block%op.per != 0 || block >= f.blocks || d.Short && !f.short || f.led != nil && !d.Short {
		return wire.ErrMalformed
	}
	covered := uint64(1) << (block / op.per)
	if op.sig.Collective == wire.ReduceScatter {
		covered = f.all()
	}
	if f.missing&covered != 0 && (!d.Short || g.takeShort(f, block, d)) {
		if op.number >= setupOperations {
			g.passDown(f, d)
		}
		f.callIn(covered)
		op.store(f.leader, d.Block, d.Payload)
		if block == 0 {
			f.advice = d.Advice
		}
		f.missing &^= covered
		g.progressAt = now
		g.land(now)
	}
	return nil
}

// land retires the oldest flights while they are whole, and completes their operations.
func (g *Group) land(now packet.Time) {
	for g.flights.Len() > 0 && g.flights.At(0).missing == 0 {
		if op := g.flights.At(0).op; op.sig.Pairwise() && !g.exchanged(op) {
			return
		}
		f := g.flights.Pop()
		g.endLoans(&f)
		g.landed++
		g.floor = f.end
		g.keepAdvice(&f)
		if f.led != nil {
			i := slices.Index(g.open, f.led)
			g.open = slices.Delete(g.open, i, i+1)
			g.kept.Push(f.led)
		} else if f.copies != nil {
			g.kept.Push(f.copies)
		}
		// This stripe has a result, so every rank opened it, so every rank has all results up to a window
		// before its end. That is the cumulative acknowledgement, and it costs no packet.
		window := uint64(g.gridOf(f.op.number).window)
		for g.kept.Len() > 0 && (*g.kept.At(0)).end+window <= f.end {
			g.recycle(g.kept.Pop())
		}
		if f.op.retired++; f.op.retired == f.op.stripes() {
			g.complete(now)
		}
	}
}

func (g *Group) complete(now packet.Time) {
	op := g.ops.Pop()
	g.opening--
	g.status.Completed++
	if op.number >= setupOperations {
		g.node.stats.Operations++
		g.noteEnd(now, op)
	}
	op.Done(nil)
	g.checkDeferred(now)
	g.checkDeserted(now)
}
