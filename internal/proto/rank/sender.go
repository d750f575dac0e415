package rank

import (
	"github.com/braid-collectives/braid/internal/proto/hop"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

const hopLimit = 15

// Operation is one call of a collective. Its buffers are the Group's from Start until Done.
type Operation struct {
	Signature wire.Signature
	// Dst and Src are apart, or one is the other or this rank's part of it. One that this rank has no use
	// for is empty.
	Dst, Src []byte
	Peer     wire.Rank // of a Send or Recv
	Done     func(error)

	layout          // set when its first stripe is opened; number, from the start
	firstFlight     uint64
	opened, retired uint64 // stripes

	exchanging bool // its transfers have begun
	sending    int  // transfers
	expecting  int  // bytes of transfers
	movedAt    packet.Time
	startedAt  packet.Time
}

// A flight is a stripe from when this rank has opened it until it has all results of it, and of all before it.
type flight struct {
	stripe
	op      *Operation
	duty    duty
	via     *uplink // nil if it goes directly
	end     uint64  // its end's position
	missing uint64  // the datagrams whose result has not come; only for these is Src sure to be intact
	direct  uint64  // the datagrams whose partial has gone straight to the leader, and so cannot be lost
	led     *led    // if this rank leads it
	advice  uint8   // that came with its first result
	short   bool    // a switch may finish it
	copies  *led    // of the results that one has made, unless this rank leads it
	loans   *loans  // of Src; nil if there are none
}

// sender walks through all operations' stripes in the one order that all ranks share. Positions count
// datagrams along that walk, and no stripe is opened that ends more than a window past the floor.
type sender struct {
	ops     packet.Queue[*Operation] // started and not completed; the first is number status.Completed
	opening int                      // index of the first that has a stripe left to open

	flights         packet.Queue[flight]
	landed          uint64 // how many flights have left the queue
	floor, position uint64 // where the oldest flight starts, and the newest ends
	progressAt      packet.Time
	transfers       []transfer
	spareLoans      []*loans
}

// Start begins an operation. Its Done may be called at once.
func (g *Group) Start(now packet.Time, op *Operation) {
	if err := g.refusal(); err != nil {
		op.Done(err)
		return
	}
	op.opened, op.retired, op.exchanging, op.sending, op.expecting = 0, 0, false, 0, 0
	if op.Signature.Collective >= wire.Send {
		g.mailed = true
		g.startMail(now, op)
		return
	}
	if g.noteStart(now, op); g.ops.Len() == 0 {
		g.progressAt = now
	}
	op.number = g.status.Entered
	g.status.Entered++
	g.ops.Push(op)
	g.checkDeserted(now)
	g.lend()
}

// pending returns the operation with the given number, if it is started and not completed.
func (g *Group) pending(number wire.Operation) *Operation {
	if i := number - g.status.Completed; i < wire.Operation(g.ops.Len()) {
		return *g.ops.At(int(i))
	}
	return nil
}

// openStripe opens the next stripe if the window and its hop have room, and reports whether it did.
// Waiting for the hop keeps copies few, and the choice of path fresh.
func (g *Group) openStripe(now packet.Time) bool {
	if g.opening == g.ops.Len() || g.engagement == performing {
		return false
	}
	op := *g.ops.At(g.opening)
	if op.number >= g.released {
		return false
	}
	grid := g.gridOf(op.number)
	if op.opened == 0 {
		op.layout, op.firstFlight = grid.layout(op.number, op.Signature), g.landed+uint64(g.flights.Len())
	}
	s := op.stripe(op.opened)
	end := g.position + uint64(max(s.datagrams, (grid.window+maxFlights-1)/maxFlights))
	if end-g.floor > uint64(grid.window) {
		return false
	}
	g.followAdvice(end)
	next := flight{stripe: s, op: op, duty: g.dutyOf(&op.layout, op.opened, s.leader), end: end, missing: s.all()}
	next.via, next.short = g.via(&next), g.mayBeShort(&next)
	if op.sig.Reduces() && s.leader != g.self.Rank && g.upstream(&next).Waiting() >= grid.stripe {
		return false
	}
	g.takeShare(now, &next)
	if op.sig.Pairwise() {
		g.expectExchange(op)
	}
	if op.opened++; op.opened == op.stripes() {
		g.opening++
	}
	g.position = end
	g.flights.Push(next)
	if f := g.flights.At(g.flights.Len() - 1); s.leader == g.self.Rank {
		g.contribute(now, f)
	} else {
		g.offer(now, f)
	}
	return true
}

// parent returns the rank that a flight's partials go to from here, or false if they go to a switch.
func (g *Group) parent(f *flight) (wire.Rank, bool) {
	if f.op.number < setupOperations {
		return f.leader, true
	}
	r := f.duty.parent(g.self.Rank)
	return r, f.via == nil || f.via.hop == nil || g.tiers.hostOf[r] == g.tiers.hostOf[g.self.Rank]
}

// upstream returns the hop that a flight's partials leave by.
func (g *Group) upstream(f *flight) *hop.Hop {
	if r, ok := g.parent(f); ok {
		return g.peers[r].hop
	}
	return f.via.hop
}

// offer sends this rank's values for a flight that another leads on their way.
func (g *Group) offer(now packet.Time, f *flight) {
	r, toRank := g.parent(f)
	if toRank {
		g.tryRails(now, r)
	}
	switch n := g.gathers(f); {
	case n > 1:
		g.partials(f, f.missing, func(_ int, label *wire.Label, values []byte) { g.merge(now, label, values, n) })
	case toRank && r == f.leader:
		f.direct = f.all()
		g.sendValues(f, g.upstream(f), f.short)
	default:
		g.sendValues(f, g.upstream(f), !toRank && g.goesShort(f))
	}
}

// sendValues sends all of a flight's partials.
func (g *Group) sendValues(f *flight, h *hop.Hop, short bool) {
	g.partials(f, f.missing, func(datagram int, label *wire.Label, values []byte) {
		label.Short = short
		sendPartial(h, g.lendValues(f, datagram, label, values))
	})
}

// sendDirect sends some of a flight's partials straight to its leader, and returns how many packets that made.
func (g *Group) sendDirect(f *flight, datagrams uint64) (sent uint64) {
	if f.direct |= datagrams; !f.op.sig.Reduces() {
		f.direct = f.all()
	}
	g.partials(f, datagrams, func(_ int, label *wire.Label, values []byte) {
		label.Short = f.short
		sendPartial(g.peers[f.leader].hop, g.node.fragments.Copy(label, values))
		sent++
	})
	return sent
}

// partials yields this rank's values for some of a flight's datagrams. Where nothing is reduced, one empty
// partial says that it is ready for the whole stripe.
func (g *Group) partials(f *flight, datagrams uint64, yield func(datagram int, label *wire.Label, values []byte)) {
	op, self, label := f.op, wire.Only(g.self.Rank), &g.node.label
	*label = op.label(wire.KindPartial, &f.stripe, 0, &self)
	label.Bypass = uint8(len(g.tiers.mates(f.leader)) - 1)
	if !op.sig.Reduces() {
		yield(0, label, nil)
		return
	}
	for source := op.source(f.leader); datagrams != 0; {
		i := pop(&datagrams)
		label.Block = f.first + wire.Block(i*op.per)
		yield(i, label, op.part(source, label.Block, op.per))
	}
}

// sendPartial takes over the caller's hold.
func sendPartial(h *hop.Hop, fragment *packet.Fragment) {
	fragment.HopLimit = hopLimit
	h.Send(fragment)
	fragment.Release()
}

// failOperations ends all operations with err. Nothing refers to their buffers afterwards.
func (g *Group) failOperations(err error) {
	for _, l := range g.open {
		g.recycle(l)
	}
	for i := range g.flights.Len() {
		f := g.flights.At(i)
		if g.endLoans(f); f.copies != nil {
			g.recycle(f.copies)
		}
	}
	g.open, g.judgeAt = nil, packet.Never
	g.flights, g.opening, g.transfers = packet.Queue[flight]{}, 0, nil
	g.closeSlots()
	g.failMail(err)
	g.recall(err)
	for g.ops.Len() > 0 {
		g.ops.Pop().Done(err)
	}
}

// busy reports whether the user has operations in flight.
func (g *Group) busy() bool {
	return g.ops.Len() > 0 && g.status.Entered > setupOperations || len(g.waiting) > 0
}
