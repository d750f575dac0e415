package collective

import (
	"github.com/braid-collectives/braid/internal/cpu/kernel"
	"github.com/braid-collectives/braid/internal/proto/hop"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/peer"
	"github.com/braid-collectives/braid/internal/proto/steer"
	"github.com/braid-collectives/braid/wire"
)

// queueShare is the reciprocal of the part of their time that operations may lose to the queue of a rank's link.
const queueShare = 16

// Counters count what Engines have done.
type Counters struct {
	// Contributions are other ranks' blocks that this one took in as a leader, in so many Partials.
	Contributions, Partials uint64
	Repaired                uint64 // datagrams sent again end to end
	Merged, Expired         uint64 // blocks that it added as a delegate, and that its timer sent on
	Scale                   uint8  // the most doublings of the window that they have asked for
	// Coded counts the bytes of Src in the operations that have succeeded with a code asked for, by the code that they
	// travelled in; so wire.NoCode has those that waived it. Saved is how much shorter the codes were.
	Coded [wire.CodeInt4 + 1]uint64
	Saved uint64
}

// Config is what an Engine and all its parts are given. None of them changes it.
type Config struct {
	Self     wire.Sender
	Size     int
	Others   wire.RankSet
	Geometry Geometry
	Queue    *Queue
	Peers    *peer.Set
	Tiers    *steer.Tiers
	Split    *steer.Split
	Demand   *Demand
	Pool     *packet.Pool
	Kernels  *kernel.Set
	Counters *Counters
	Drops    *packet.Drops
	// Completed is called when the oldest operation has succeeded, and must Pop it.
	Completed func(now packet.Time)
	// Mismatched is called when calls are unlike. Both may call Fail.
	Mismatched func(now packet.Time, fault *wire.Fault)
}

// An Engine performs the operations of a Queue, as far as it is allowed to.
type Engine struct {
	Config
	Messages *Messages

	next, allowed wire.Operation // the first that has a stripe left to start, and the first that may not

	grids     grids
	window    window
	planner   planner
	coder     coder
	sender    sender
	leader    leader
	judge     judge
	delegate  delegate
	repairer  repairer
	transfers transfers
}

// NewEngine returns an Engine that is not yet allowed to start anything.
func NewEngine(cfg Config) *Engine {
	e := &Engine{Config: cfg, grids: newGrids(cfg.Size, cfg.Geometry)}
	e.planner = planner{Config: &e.Config, grids: &e.grids, window: &e.window}
	e.coder, e.transfers = coder{Config: &e.Config}, transfers{Config: &e.Config}
	e.sender, e.leader = sender{Config: &e.Config, coder: &e.coder}, leader{Config: &e.Config, coder: &e.coder}
	e.judge = judge{Config: &e.Config, leader: &e.leader, deadline: packet.Never}
	e.delegate = delegate{Config: &e.Config, upstream: e.upstreamOf}
	e.repairer = repairer{Config: &e.Config, window: &e.window, sender: &e.sender, leader: &e.leader}
	e.Messages = &Messages{cfg: &e.Config, transfers: &e.transfers, channels: map[wire.Rank]*channel{}}
	return e
}

// Allow lets it start the operations before the given one.
func (e *Engine) Allow(before wire.Operation) { e.allowed = before }

// Agree gives it the epoch's terms, and returns the datagrams in a stripe.
func (e *Engine) Agree(terms Terms) int {
	e.grids.agreed = newGrid(e.Size, terms, e.Geometry)
	e.Split.SetWindow(e.grids.agreed.window, e.grids.agreed.stripe)
	e.Split.SetWays(terms.Transports, terms.Merging, e.grids.agreed.run, e.grids.agreed.frameBytes)
	if terms.PoolNICs > 0 {
		e.Split.SetPool(e.Tiers.Hosts(), terms.PoolNICs)
	}
	return e.grids.agreed.stripe
}

// Arrange replaces the Tiers, before any of the user's operations is allowed.
func (e *Engine) Arrange(tiers *steer.Tiers) { e.Tiers = tiers }

// AllowTransfers follows the setup, when every rank is known to have those terms.
func (e *Engine) AllowTransfers() { e.transfers.grid = &e.grids.agreed }

// Transmit queues up to so many stripes at their hops, and returns how many.
func (e *Engine) Transmit(now packet.Time, limit int) (n int) {
	for n < limit && e.startStripe(now) {
		n++
	}
	for n < limit && e.Messages.feed() {
		n++
	}
	for ; n < limit; n++ {
		fed, ended := e.transfers.feed(now)
		if !fed {
			break
		}
		if ended {
			e.completeStripes(now)
		}
	}
	return n
}

// startStripe starts the next stripe if the window and its hop have room, and reports whether it did.
// Waiting for the hop keeps copies few, and the choice of path fresh.
func (e *Engine) startStripe(now packet.Time) bool {
	op := e.Queue.find(e.next)
	if op == nil || op.number >= e.allowed {
		return false
	}
	grid := e.grids.of(op.number)
	e.repairer.timer.distance = e.Peers.Distance()
	if op.positions == 0 && !e.planner.layOut(op, grid) {
		return false
	}
	s := op.stripe(op.started)
	end, fits := e.window.fit(max(s.datagrams, op.positions), grid.window)
	if !fits {
		return false
	}
	next := inFlight{stripe: s, op: op, end: end, missing: s.all()}
	e.planner.choosePath(&next)
	if op.sig.Reduces() && s.leader != e.Self.Rank && e.mustWait(now, &next, grid) {
		return false
	}
	e.Split.Start(now, &next.delegates, next.long, op.way.Route)
	if op.way.Streamed && next.via != nil {
		next.via.Hop.DialStreams(now)
	}
	if op.exchanges() {
		e.transfers.expect(op)
	}
	op.started++
	if op.started == op.stripes() {
		e.next++
	}
	f := e.window.push(&next)
	if s.leader == e.Self.Rank {
		e.lead(now, f)
	} else {
		e.contribute(now, f)
	}
	return true
}

// mustWait reports whether a stripe's hop has enough of this rank's partials for now.
//
// A result overtakes the partials that wait at its hop, but not those in the link's queue. While it waits there the
// links from the switch stand idle, and they never make that up: operations take longer by the longest such queue. So
// the queue is kept to a small part of what is in flight, or to the one run that keeps the link busy. A punctual rank needs
// still less.
//
// A delegate does not wait for a hop to another site. Those who send to it have quick hops, and their sums would give up
// on it and cross by themselves.
func (e *Engine) mustWait(now packet.Time, f *inFlight, grid *grid) bool {
	if e.Tiers.SpansSites() && e.delegate.merges(f) > 1 {
		return false
	}
	h := e.sender.upstream(f)
	if h.Waiting() >= f.op.backlog(grid) {
		return true
	}
	if f.via == nil || h != f.via.Hop || f.op.frames || f.op.sig.Collective == wire.ReduceScatter {
		return false
	}
	inFlight := f.op.sig.BlockLen(e.Queue.bytes/f.op.sig.Type.Size(), false) // as if all were coded alike
	return h.Outlasts(now) || h.Queues(max(grid.run, inFlight/queueShare)/grid.payload)
}

// lead enters this rank into a stripe that it leads.
func (e *Engine) lead(now packet.Time, f *inFlight) {
	r := e.leader.enter(f, e.window.started()-1)
	if f.goesShort() {
		r.short.out = f.all()
		e.sender.send(f, f.via.Hop, true)
	}
	e.finish(now, r, r.all())
}

// contribute sends this rank's values for a stripe that another leads on their way.
func (e *Engine) contribute(now packet.Time, f *inFlight) {
	r, toRank := e.sender.parent(f)
	if toRank {
		e.Peers.At(r).TryRails(now)
	}
	switch n := e.delegate.merges(f); {
	case n > 1:
		e.sender.partials(f, f.missing, func(_ int, label *wire.Label, values []byte) { e.delegate.merge(now, label, values, n) })
	case toRank && r == f.leader:
		f.direct = f.all()
		e.sender.send(f, e.sender.upstream(f), f.short)
	default:
		e.sender.send(f, e.sender.upstream(f), !toRank && f.goesShort())
	}
}

// finish makes the results of those of the given datagrams that are ready.
func (e *Engine) finish(now packet.Time, r *reduction, datagrams uint64) {
	if r.first == 0 && datagrams&1 != 0 && e.judge.compare(now, r) || !r.entered {
		return
	}
	f := e.window.at(r.place)
	for datagrams &= f.missing; datagrams != 0; {
		i := pop(&datagrams)
		if !r.ready(i) {
			continue
		}
		if i == 0 && !f.op.setsUp() {
			f.advice = e.Split.Advise(now, f.op.way.Route)
		}
		if i == 0 && f.op.number > 0 {
			f.scale = e.Demand.scale(e.grids.agreed.window, e.Peers.Distance())
			e.Counters.Scale = max(e.Counters.Scale, f.scale)
		}
		f.giveBack(1 << i)
		f.missing &^= 1 << i
		e.leader.finish(f, i)
		e.Queue.Progressed(now)
	}
	e.completeStripes(now)
}

// completeStripes moves the window past the oldest stripes while they are whole, and completes their operations.
func (e *Engine) completeStripes(now packet.Time) {
	for oldest := e.window.whole(); oldest != nil; oldest = e.window.whole() {
		op := oldest.op
		if op.exchanges() && !e.transfers.exchange(now, op) {
			return
		}
		e.Demand.note(now, oldest.end-e.window.begin, e.Peers.Distance())
		f := e.window.pop()
		proof := e.window.proof(&f, e.grids.of(op.number).window)
		e.window.open(&f, e.grids.agreed.window)
		e.sender.release(&f)
		if f.long {
			e.Split.Complete(f.end, proof, f.advice)
		}
		e.leader.complete(&f, proof)
		op.completed++
		if op.completed == 1 {
			op.firstDoneAt = now
		}
		if op.completed == op.stripes() {
			e.planner.timeOperation(now, op)
			if op.sig.Code != wire.NoCode {
				e.coder.succeed(op)
			}
			e.Completed(now)
		}
	}
}

// upstreamOf returns the hop for a merged partial. Before this rank has started the stripe, it knows only the direct path.
func (e *Engine) upstreamOf(l *wire.Label) *hop.Hop {
	if f := e.stripeLike(l); f != nil {
		return e.sender.upstream(f)
	}
	return e.Peers.At(l.Leader).Hop
}

// stripeLike returns a partial's stripe, unless this rank made another call: then their delegates differ too.
func (e *Engine) stripeLike(l *wire.Label) *inFlight {
	if f := e.window.find(e.Queue.find(l.Operation), l.Block, l.Leader); f != nil && f.op.sig == l.Signature {
		return f
	}
	return nil
}

// WaitingSince is when the stripes in flight last moved, or Never if there are none.
func (e *Engine) WaitingSince() packet.Time {
	if e.window.stripes.Len() == 0 {
		return packet.Never
	}
	return e.Queue.ProgressAt()
}

// PathChanged asks at once for all that is missing.
func (e *Engine) PathChanged(now packet.Time) {
	e.repairer.timer.pathChanged(now)
	e.repairer.ask(now)
}

// LinkLost asks soon for what was on its way.
func (e *Engine) LinkLost(now packet.Time) { e.repairer.timer.linkLost(now, e.window.started()) }

// Deadline is when Expire is next wanted.
func (e *Engine) Deadline() packet.Time {
	return min(e.delegate.deadline(), e.repairer.deadline(), e.judge.deadline)
}

// Expire does what is due by now.
func (e *Engine) Expire(now packet.Time) {
	if now >= e.delegate.deadline() {
		e.delegate.slots.Expire(now)
	}
	e.repairer.expire(now)
	e.judge.expire(now)
}

// Count adds what is not in the Config's Counters yet.
func (e *Engine) Count(c *Counters) { e.delegate.count(c) }

// Fail ends all operations and messages with an error. Nothing refers to their buffers afterwards. The results that
// this rank has made are still served.
func (e *Engine) Fail(err error) {
	e.leader.abandon(&e.window)
	for e.window.stripes.Len() > 0 {
		e.sender.release(e.window.stripes.At(0))
		e.window.stripes.Pop()
	}
	e.judge.deadline = packet.Never
	e.transfers.sending = nil
	e.repairer.broken = true
	e.delegate.close()
	e.Messages.fail(err)
	e.Queue.Fail(err)
}

// Close follows Fail, and lets go of those results too.
func (e *Engine) Close() { e.leader.close() }
