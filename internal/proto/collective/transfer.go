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
	sig    wire.Signature
	to     wire.Rank
	values []byte // what is left to send
	next   wire.Block
	way    steer.Way // as its first block has found it
	chosen bool      // by its operation's flow, if that has one
}

// arrivals are the frames that have come of an operation's transfers, by sender.
type arrivals map[wire.Rank]*frameSet

type frameSet struct {
	upTo   wire.Block // all have come
	beyond map[wire.Block]bool
}

func (a arrivals) has(from wire.Rank, b wire.Block) bool {
	s := a[from]
	return s != nil && (b <= s.upTo || s.beyond[b])
}

// note reports whether a frame is new.
func (a *arrivals) note(from wire.Rank, b wire.Block) bool {
	if *a == nil {
		*a = arrivals{}
	}
	if (*a)[from] == nil {
		(*a)[from] = &frameSet{beyond: map[wire.Block]bool{}}
	}
	if a.has(from, b) {
		return false
	}
	s := (*a)[from]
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

func (ts *transfers) begin(op *Operation, sig wire.Signature, to wire.Rank, values []byte) {
	if len(values) > 0 {
		op.sending++
		ts.sending = append(ts.sending, transfer{op: op, sig: sig, to: to, values: values, next: 1})
	}
}

// feed queues a stripe's worth of some transfer whose hop has room. It reports whether there was one, and whether that
// was the end of it.
func (ts *transfers) feed(now packet.Time) (fed, ended bool) {
	for i := 0; ts.grid != nil && i < min(len(ts.sending), maxTransfers); i++ {
		t := &ts.sending[i]
		switch {
		case t.op.flow != nil:
			if !t.chosen && !ts.chooseWay(now, i) {
				continue
			}
		case t.next == 1 && len(t.values) >= ts.grid.large:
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

// chooseWay gives the i-th transfer, which is a large Send, its Way. It reports false while an earlier one to the same rank
// has values left, since that may yet tell which is best.
//
// Its frames need no copy: Src stays the group's until the receiver has confirmed them.
func (ts *transfers) chooseWay(now packet.Time, i int) bool {
	t, op := &ts.sending[i], ts.sending[i].op
	if slices.ContainsFunc(ts.sending[:i], func(earlier transfer) bool { return earlier.to == t.to }) {
		return false
	}
	op.way, op.leftAt = op.flow.Begin(ts.Split.Ways.Current(), len(t.values)), now
	t.way, t.chosen = op.way, true
	if t.way.Size > 0 {
		size := t.sig.Type.Size()
		op.handles = make(frameHandles, ceil(len(t.values)/size, ts.grid.frameBytes(t.way)/size))
	}
	return true
}

// batch is how many blocks make a stripe's worth.
func (ts *transfers) batch(t *transfer) int {
	if t.way.Size > 0 {
		return 1
	}
	return ts.grid.stripe
}

func (ts *transfers) feedOne(now packet.Time, t *transfer) {
	size, peer := t.sig.Type.Size(), ts.Peers.At(t.to)
	label := wire.Label{
		Kind: wire.KindResult, Operation: t.op.number, Signature: t.sig,
		Width: uint32(ts.grid.payload / size), Leader: ts.Self.Rank, Ranks: wire.Only(t.to),
	}
	if t.way.Size > 0 {
		label.Width, label.Frame, label.Streamed = uint32(ts.grid.frameBytes(t.way)/size), true, t.way.Streamed
	}
	peer.TryRails(now)
	for end := t.next + wire.Block(ts.batch(t)); t.next < end && len(t.values) > 0; t.next++ {
		n := min(len(t.values), int(label.Width)*size)
		label.Block = t.next
		ts.sendBlock(t, &label, t.values[:n])
		t.values = t.values[n:]
	}
	ts.moved(now, t.op)
}

func (ts *transfers) send(to wire.Rank, label *wire.Label, values []byte) {
	fragment := ts.Pool.Copy(label, values)
	ts.Peers.At(to).Hop.Send(fragment)
	fragment.Release()
}

// sendBlock copies the values, unless their operation has a handle for them.
func (ts *transfers) sendBlock(t *transfer, label *wire.Label, values []byte) {
	handle := t.op.handles.of(label.Block)
	if handle == nil {
		ts.send(t.to, label, values)
		return
	}
	fragment := ts.Pool.Borrow(label, values, handle)
	ts.Peers.At(t.to).Hop.Send(fragment)
	fragment.Release()
}

// sendWhole sends the values of a Send that fit one datagram.
func (ts *transfers) sendWhole(to wire.Rank, op *Operation) {
	ts.send(to, &wire.Label{
		Kind: wire.KindResult, Operation: op.number, Signature: op.Signature, Block: 1, Width: uint32(op.Signature.Count),
		Leader: ts.Self.Rank, Ranks: wire.Only(to),
	}, op.Src)
}

// signal sends a signature by itself, as an empty block 0.
func (ts *transfers) signal(kind wire.Kind, to wire.Rank, number wire.Operation, sig wire.Signature) {
	ts.send(to, &wire.Label{Kind: kind, Operation: number, Signature: sig, Width: 1, Leader: ts.Self.Rank, Ranks: wire.Only(to)}, nil)
}

// receive takes in a block of a collective's transfer, or the length of a part.
func (ts *transfers) receive(now packet.Time, op *Operation, d *wire.Data) error {
	if op.Parts != nil && d.Block == 0 {
		op.Parts.compare(op.Signature, d.Rank, ts.Self.Rank, int(d.Signature.Count)*op.Signature.Even().Type.Size())
		return nil
	}
	if !op.exchanges() {
		return wire.ErrMalformed
	}
	_, in := ts.pair(op, d.Rank)
	if d.Signature != op.transferSignature(ts.Self.Rank, in) {
		return wire.ErrMalformed
	}
	return ts.take(now, op, in, d)
}

func (op *Operation) transferSignature(to wire.Rank, values []byte) wire.Signature {
	if op.Parts == nil {
		return op.Signature
	}
	return op.Signature.PartFor(to, len(values))
}

// take copies a block of a transfer into its place in dst, unless a stream has read it there.
func (ts *transfers) take(now packet.Time, op *Operation, dst []byte, d *wire.Data) error {
	if d.Frame && !op.arrived.note(d.Rank, d.Block) {
		return nil
	}
	offset, _ := d.Signature.Span(d.Block, 1, int(d.Width))
	offset *= uint64(d.Signature.Type.Size())
	if offset >= uint64(len(dst)) || len(d.Payload) > op.expecting {
		return wire.ErrMalformed
	}
	op.handles.takeBack(d.Block) // another copy may be half read
	place := dst[offset:]
	if len(d.Payload) > 0 && &place[0] != &d.Payload[0] {
		copy(place, d.Payload)
	}
	op.expecting -= min(len(place), len(d.Payload))
	ts.moved(now, op)
	return nil
}

func (ts *transfers) moved(now packet.Time, op *Operation) {
	if op.IsMessage() {
		op.line.movedAt = now
	} else {
		ts.Queue.Progressed(now)
	}
}

// pair returns what a collective that exchanges sends from this rank to another, and where it puts what that one sends.
func (ts *transfers) pair(op *Operation, r wire.Rank) (out, in []byte) {
	sig, root := op.Signature, ts.Self.Rank == op.Signature.Root
	switch {
	case op.Parts != nil:
		return op.Parts.Out[r], op.Parts.In[r]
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
func (ts *transfers) exchange(now packet.Time, op *Operation) bool {
	if op.Parts != nil && !op.Parts.agreed() {
		ts.nameUnlike(now, op)
		return false
	}
	if !op.transferring {
		op.transferring = true
		own, place := ts.pair(op, ts.Self.Rank)
		copy(place, own)
		for i := 1; i < ts.Size; i++ {
			to := wire.Rank((int(ts.Self.Rank) + i) % ts.Size)
			out, _ := ts.pair(op, to)
			ts.begin(op, op.transferSignature(to, out), to, out)
		}
	}
	return op.sending == 0 && op.expecting == 0
}

// nameUnlike tells every rank the length of its part, once some pair is known to differ. The receiver of that pair
// breaks the group.
func (ts *transfers) nameUnlike(now packet.Time, op *Operation) {
	p, self := op.Parts, ts.Self.Rank
	if !op.transferring {
		op.transferring = true
		p.compare(op.Signature, self, self, len(p.Out[self]))
		for r := range ts.Others.All() {
			ts.signal(wire.KindResult, r, op.number, op.transferSignature(r, p.Out[r]))
		}
	}
	if p.unlike != nil {
		ts.Mismatched(now, &wire.Fault{Cause: wire.Mismatched, Origin: self, Operation: op.number, Calls: p.unlike})
	}
}
