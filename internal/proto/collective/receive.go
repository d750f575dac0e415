package collective

import (
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/steer"
	"github.com/braid-collectives/braid/wire"
)

// The parsers see that a packet agrees with itself. The functions here see that it agrees with the epoch, and hand it
// to the part that it is for.

// Receive takes in a data packet of a collective, which its hop has not delivered before.
func (e *Engine) Receive(now packet.Time, d *wire.Data) error {
	switch {
	case d.Kind == wire.KindResult && d.Signature.Pairwise() && (d.Block > 0 || d.Signature.Tag != 0):
		return e.receiveTransfer(now, d)
	case d.Kind == wire.KindResult:
		return e.receiveResult(now, d)
	case d.Leader != e.Self.Rank:
		return e.receiveAsDelegate(now, d)
	}
	return e.receiveAsLeader(now, d)
}

// Repair answers a rank's request.
func (e *Engine) Repair(now packet.Time, from wire.Rank, m *wire.Repair) {
	if m.Partials {
		e.repairer.servePartials(from, m)
	} else {
		e.repairer.serveResults(now, from, m)
	}
}

func (e *Engine) receiveAsLeader(now packet.Time, d *wire.Data) error {
	if d.Operation < e.Queue.Completed() {
		return nil
	}
	if e.grids.offersUnusableTerms(d) {
		return wire.ErrMalformed
	}
	r, err := e.reductionFor(d)
	if r == nil {
		return err
	}
	datagrams, err := e.leader.add(r, d)
	if err == nil {
		e.finish(now, r, datagrams)
	}
	return err
}

// reductionFor finds or begins the reduction that a partial belongs to. It returns nil if the stripe is over.
func (e *Engine) reductionFor(d *wire.Data) (*reduction, error) {
	if r := e.leader.find(d.Operation, d.Signature, int(d.Width), d.Block); r != nil {
		return r, nil
	}
	l, ok := e.grids.layoutOf(d, e.Queue.Entered())
	if !ok {
		return nil, wire.ErrMalformed
	}
	index := l.indexOf(d.Block, d.Leader)
	if op := e.Queue.find(d.Operation); op != nil && (index < op.completed || index > 0 && op.Signature != d.Signature.Called()) {
		return nil, nil
	}
	if op := e.Queue.find(d.Operation); op != nil && op.positions > 0 && op.Signature == d.Signature.Called() && (op.sig != d.Signature || !op.cutLike(d)) {
		return nil, wire.ErrMalformed
	}
	s := l.stripe(index)
	if s.leader != e.Self.Rank {
		return nil, wire.ErrMalformed
	}
	if !e.leader.hasRoom(index) {
		e.Drops[packet.Overflow]++
		return nil, nil
	}
	return e.leader.begin(&l, &s), nil
}

func (e *Engine) receiveAsDelegate(now packet.Time, d *wire.Data) error {
	if d.Operation < SetupOperations || d.Switch {
		return wire.ErrMalformed
	}
	op := e.Queue.find(d.Operation)
	if f := e.stripeLike(&d.Label); f != nil && op.cutLike(d) {
		e.delegate.merge(now, &d.Label, d.Payload, e.delegate.merges(f))
		return nil
	}
	if _, ok := e.grids.layoutOf(d, e.Queue.Entered()); !ok {
		return wire.ErrMalformed
	}
	over := d.Operation < e.Queue.Completed() || op != nil && op.started > 0 && op.indexOf(d.Block, d.Leader) < op.completed
	if !over {
		e.delegate.merge(now, &d.Label, d.Payload, e.Size) // until this rank's own values are in, more are always to come
	}
	return nil
}

// awaiting returns the stripe that lacks a result, and the datagrams that this stands for. It takes a result for no
// stripe in flight as a late copy: none can exist before this rank has contributed.
func (e *Engine) awaiting(d *wire.Data) (f *inFlight, covered uint64, err error) {
	f = e.window.find(e.Queue.find(d.Operation), d.Block, d.Leader)
	if f == nil {
		return nil, 0, nil
	}
	op, block := f.op, int(d.Block-f.first)
	misplaced := d.Signature != op.sig || !op.cutLike(d) || block%op.per != 0 || block >= f.blocks
	if misplaced || d.Short && !f.short || !d.Short && f.leader == e.Self.Rank || e.grids.offersUnusableTerms(d) {
		return nil, 0, wire.ErrMalformed
	}
	covered = uint64(1) << (block / op.per)
	if op.sig.Collective == wire.ReduceScatter {
		covered = f.all()
	}
	if f.missing&covered == 0 || f.promisedAway(block, d) {
		return nil, 0, nil
	}
	return f, covered, nil
}

// Place returns the part of the caller's tensor that a frame is the result for, to be read straight into; or nil. Its
// leader has finished with this rank's values, so they may be overwritten before the payload has proved intact.
func (e *Engine) Place(head *wire.Data) *packet.Fragment {
	if head.Signature.Collective == wire.Send {
		return e.Messages.place(head)
	}
	if head.Kind != wire.KindResult || head.Signature.Pairwise() || head.Signature.Coding() != wire.NoCode {
		return nil
	}
	f, covered, _ := e.awaiting(head)
	if f == nil || len(f.op.Dst) == 0 {
		return nil
	}
	f.giveBack(covered)
	f.direct |= covered
	return e.sender.borrow(f, 0, &head.Label, f.op.target(f.leader, head.Block))
}

func (e *Engine) receiveResult(now packet.Time, d *wire.Data) error {
	f, covered, err := e.awaiting(d)
	if f == nil {
		return err
	}
	op, block := f.op, int(d.Block-f.first)
	if d.Short {
		e.leader.keepShort(f, block, d)
	}
	if !op.setsUp() {
		e.delegate.passDown(f, d)
	}
	f.giveBack(covered)
	if op.coded() {
		e.coder.store(op, f.leader, d.Block, d.Payload)
	} else {
		op.store(f.leader, d.Block, d.Payload)
	}
	if block == 0 {
		f.advice, f.scale = steer.Advice{Shares: d.Advice}, min(d.Scale, maxScale)
		if f.leader == 0 {
			f.advice.Proposal = d.Proposal
		}
	}
	f.missing &^= covered
	e.Queue.Progressed(now)
	e.completeStripes(now)
	return nil
}

func (e *Engine) receiveTransfer(now packet.Time, d *wire.Data) error {
	if d.Frame && d.Operation < e.Queue.Completed() { // sent again, after a stream was lost
		return nil
	}
	op := e.Queue.find(d.Operation)
	if op == nil || op.started == 0 || d.Switch || d.Leader != d.Rank {
		return wire.ErrMalformed
	}
	err := e.transfers.receive(now, op, d)
	e.completeStripes(now)
	return err
}
