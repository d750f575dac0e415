package collective

import (
	"slices"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/steer"
	"github.com/braid-collectives/braid/wire"
)

// maxTransfers is how many transfers are fed at once, which bounds the copies that wait at hops.
const maxTransfers = 8

// A transfer is values on their way to the one rank that they are for. It starts once that rank is known to
// have its buffer ready, and takes the direct hop, which delivers every datagram exactly once: so the receiver
// only has to count, and to remember which frames it has had.
type transfer struct {
	op     *Operation
	to     wire.Rank
	values []byte // what is left to send
	next   wire.Block
	way    steer.Way // as its first block has found it
}

// arrivals are the frames that have come of an operation's transfers, by sender.
type arrivals map[wire.Rank]*frameSet

type frameSet struct {
	upTo   wire.Block // all have come
	beyond map[wire.Block]bool
}

// note reports whether a frame is new.
func (a *arrivals) note(from wire.Rank, b wire.Block) bool {
	if *a == nil {
		*a = arrivals{}
	}
	if (*a)[from] == nil {
		(*a)[from] = &frameSet{beyond: map[wire.Block]bool{}}
	}
	s := (*a)[from]
	if b <= s.upTo || s.beyond[b] {
		return false
	}
	for s.beyond[b] = true; s.beyond[s.upTo+1]; s.upTo++ {
		delete(s.beyond, s.upTo+1)
	}
	return true
}

// transfers feeds transfers to their hops, and takes in those of others.
type transfers struct {
	*Config
	grid    *grid // nil until the epoch is set up
	sending []transfer
}

func (ts *transfers) begin(op *Operation, to wire.Rank, values []byte) {
	if len(values) > 0 {
		op.sending++
		ts.sending = append(ts.sending, transfer{op: op, to: to, values: values, next: 1})
	}
}

// feed queues a stripe's worth of some transfer whose hop has room. It reports whether there was one, and whether that
// was the end of it.
func (ts *transfers) feed(now packet.Time) (fed, ended bool) {
	for i := 0; ts.grid != nil && i < min(len(ts.sending), maxTransfers); i++ {
		t := &ts.sending[i]
		if t.next == 1 && len(t.values) >= ts.grid.large {
			t.way = ts.Split.Ways.Current()
		}
		if ts.Peers.At(t.to).Hop.Waiting() >= ts.batch(t) {
			continue
		}
		ts.feedOne(now, t)
		if len(t.values) > 0 {
			return true, false
		}
		t.op.sending--
		ts.sending = slices.Delete(ts.sending, i, i+1)
		return true, true
	}
	return false, false
}

// batch is how many blocks make a stripe's worth.
func (ts *transfers) batch(t *transfer) int {
	if t.way.Size > 0 {
		return 1
	}
	return ts.grid.stripe
}

func (ts *transfers) feedOne(now packet.Time, t *transfer) {
	size, peer := t.op.Signature.Type.Size(), ts.Peers.At(t.to)
	label := wire.Label{
		Kind: wire.KindResult, Operation: t.op.number, Signature: t.op.Signature,
		Width: uint32(ts.grid.payload / size), Leader: ts.Self.Rank, Ranks: wire.Only(t.to),
	}
	if t.way.Size > 0 {
		label.Width, label.Frame, label.Streamed = uint32(ts.grid.frameBytes(t.way)/size), true, t.way.Streamed
	}
	peer.TryRails(now)
	for end := t.next + wire.Block(ts.batch(t)); t.next < end && len(t.values) > 0; t.next++ {
		n := min(len(t.values), int(label.Width)*size)
		label.Block = t.next
		fragment := ts.Pool.Copy(&label, t.values[:n])
		peer.Hop.Send(fragment)
		fragment.Release()
		t.values = t.values[n:]
	}
	ts.moved(now, t.op)
}

// take copies a block of a transfer into its place in dst.
func (ts *transfers) take(now packet.Time, op *Operation, dst []byte, d *wire.Data) error {
	if d.Frame && !op.arrived.note(d.Rank, d.Block) {
		return nil
	}
	offset, _ := d.Signature.Span(d.Block, 1, int(d.Width))
	offset *= uint64(d.Signature.Type.Size())
	if offset >= uint64(len(dst)) || len(d.Payload) > op.expecting {
		return wire.ErrMalformed
	}
	op.expecting -= copy(dst[offset:], d.Payload)
	ts.moved(now, op)
	return nil
}

func (ts *transfers) moved(now packet.Time, op *Operation) {
	op.movedAt = now
	if !op.IsMessage() {
		ts.Queue.Progressed(now)
	}
}

// pair returns what a Gather, Scatter or AllToAll sends from this rank to another, and where it puts what that one sends.
func (ts *transfers) pair(op *Operation, r wire.Rank) (out, in []byte) {
	sig, root := op.Signature, ts.Self.Rank == op.Signature.Root
	switch {
	case sig.Collective == wire.AllToAll:
		return op.partOf(op.Src, r), op.partOf(op.Dst, r)
	case sig.Collective == wire.Gather && root:
		in = op.partOf(op.Dst, r)
	case root:
		out = op.partOf(op.Src, r)
	}
	switch {
	case r != sig.Root:
	case sig.Collective == wire.Gather:
		out = op.Src
	default:
		in = op.Dst
	}
	return out, in
}

// expect prepares such an operation for others' values, which may overtake the result that says that all calls are alike.
func (ts *transfers) expect(op *Operation) {
	for r := range ts.Others.All() {
		_, in := ts.pair(op, r)
		op.expecting += len(in)
	}
}

// exchange is called once that result is in. It begins the transfers, each rank with another receiver, and reports
// whether all have ended.
func (ts *transfers) exchange(op *Operation) bool {
	if !op.transferring {
		op.transferring = true
		own, place := ts.pair(op, ts.Self.Rank)
		copy(place, own)
		for i := 1; i < ts.Size; i++ {
			to := wire.Rank((int(ts.Self.Rank) + i) % ts.Size)
			out, _ := ts.pair(op, to)
			ts.begin(op, to, out)
		}
	}
	return op.sending == 0 && op.expecting == 0
}
