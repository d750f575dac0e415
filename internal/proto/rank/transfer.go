package rank

import (
	"slices"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// maxTransfers is how many transfers are fed at once, which bounds the copies that wait at hops.
const maxTransfers = 8

// A transfer is values on their way to the one rank that they are for. It starts once that rank is known to
// have its buffer ready, and takes the direct hop, which delivers every packet exactly once: so the receiver
// only has to count.
type transfer struct {
	op     *Operation
	to     wire.Rank
	values []byte // what is left to send
	next   wire.Block
}

func (g *Group) beginTransfer(op *Operation, to wire.Rank, values []byte) {
	if len(values) > 0 {
		op.sending++
		g.transfers = append(g.transfers, transfer{op, to, values, 1})
	}
}

// feedTransfer queues a stripe's worth of some transfer whose hop has room, and reports whether there was one.
func (g *Group) feedTransfer(now packet.Time) bool {
	for i := range min(len(g.transfers), maxTransfers) {
		t := &g.transfers[i]
		if !g.setUp() || g.peers[t.to].hop.Waiting() >= g.agreed.stripe {
			continue
		}
		g.feed(now, t)
		if op := t.op; len(t.values) == 0 {
			g.transfers = slices.Delete(g.transfers, i, i+1)
			op.sending--
			g.land(now)
		}
		return true
	}
	return false
}

func (g *Group) feed(now packet.Time, t *transfer) {
	size := t.op.Signature.Type.Size()
	label := wire.Label{
		Kind: wire.KindResult, Operation: t.op.number, Signature: t.op.Signature,
		Width: uint16(g.agreed.payload / size), Leader: g.self.Rank, Ranks: wire.Only(t.to),
	}
	g.tryRails(now, t.to)
	for end := t.next + wire.Block(g.agreed.stripe); t.next < end && len(t.values) > 0; t.next++ {
		n := min(len(t.values), int(label.Width)*size)
		label.Block = t.next
		fragment := g.node.fragments.Copy(&label, t.values[:n])
		g.peers[t.to].hop.Send(fragment)
		fragment.Release()
		t.values = t.values[n:]
	}
	g.moved(now, t.op)
}

// takeTransfer copies a block of a transfer into its place in dst.
func (g *Group) takeTransfer(now packet.Time, op *Operation, dst []byte, d *wire.Data) error {
	offset, _ := d.Signature.Span(d.Block, 1, int(d.Width))
	if offset *= uint64(d.Signature.Type.Size()); offset >= uint64(len(dst)) || len(d.Payload) > op.expecting {
		return wire.ErrMalformed
	}
	op.expecting -= copy(dst[offset:], d.Payload)
	g.moved(now, op)
	return nil
}

func (g *Group) moved(now packet.Time, op *Operation) {
	if op.movedAt = now; op.Signature.Collective < wire.Send {
		g.progressAt = now
	}
}

// routes returns what an exchange sends from this rank to r, and where it puts what r sends here.
func (g *Group) routes(op *Operation, r wire.Rank) (out, in []byte) {
	switch sig := op.Signature; {
	case sig.Collective == wire.AllToAll:
		return op.partOf(op.Src, r), op.partOf(op.Dst, r)
	case sig.Collective == wire.Gather:
		if r == sig.Root {
			out = op.Src
		}
		if g.self.Rank == sig.Root {
			in = op.partOf(op.Dst, r)
		}
	default:
		if g.self.Rank == sig.Root {
			out = op.partOf(op.Src, r)
		}
		if r == sig.Root {
			in = op.Dst
		}
	}
	return out, in
}

// expectExchange prepares a Gather, Scatter or AllToAll for others' values, which may overtake the verdict.
func (g *Group) expectExchange(op *Operation) {
	for r := range g.others.All() {
		_, in := g.routes(op, r)
		op.expecting += len(in)
	}
}

// exchanged is called once the verdict on such an operation is in. It begins the transfers, each rank
// with another receiver, and reports whether all have ended.
func (g *Group) exchanged(op *Operation) bool {
	if !op.exchanging {
		op.exchanging = true
		own, place := g.routes(op, g.self.Rank)
		copy(place, own)
		for i := 1; i < g.size; i++ {
			to := wire.Rank((g.Rank() + i) % g.size)
			out, _ := g.routes(op, to)
			g.beginTransfer(op, to, out)
		}
	}
	return op.sending == 0 && op.expecting == 0
}

func (g *Group) collectExchange(now packet.Time, d *wire.Data) error {
	op := g.pending(d.Operation)
	if op == nil || op.opened == 0 || d.Signature != op.Signature || d.Switch || d.Leader != d.Rank {
		return wire.ErrMalformed
	}
	_, in := g.routes(op, d.Rank)
	err := g.takeTransfer(now, op, in, d)
	g.land(now)
	return err
}
