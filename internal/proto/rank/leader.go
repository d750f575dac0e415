package rank

import (
	"slices"

	"github.com/braid-collectives/braid/internal/proto/collective"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// maxOpen is twice what honest ranks can make a leader hold: its own window, and one beyond it.
const maxOpen = 4 * maxFlights

// led is a stripe that this rank leads. It may begin before this rank has made the call, since partials
// carry their signature. Unlike calls each get their own, and none of those ever finishes.
type led struct {
	layout
	stripe
	ledger  collective.Ledger  // of the other ranks; and of this one, if its values came back from a switch
	sums    []*packet.Fragment // by block, wide, until it is finished
	results []*packet.Fragment // by datagram, from then on

	entered bool   // this rank has opened it too
	flight  uint64 // as this flight
	end     uint64 // which ends here
	// audience is whom a switch is to give the results: the hosts' delegates.
	audience wire.RankSet

	direct   uint64            // the results that took no switch, and so cannot be lost
	repaired collective.Ledger // who has been sent which result again, once repairs is set
	repairs  bool

	mandate
}

type leader struct {
	open    []*led             // until their flight lands
	kept    packet.Queue[*led] // from then until every rank is known to have their results
	spare   []*led
	judgeAt packet.Time // when unlike calls are reported, even though some ranks have yet to call
}

// lead takes in a partial.
func (g *Group) lead(now packet.Time, d *wire.Data) error {
	if d.Operation < g.status.Completed {
		return nil
	}
	if g.offersUnusableTerms(d) {
		return wire.ErrMalformed
	}
	l, err := g.ledFor(d)
	if l == nil {
		return err
	}
	block := int(d.Block - l.first)
	values, rest := d.Cut(d.Payload)
	if int(d.Width) != l.width || d.Ranks.Has(g.self.Rank) && !(d.Short && l.entered) || len(rest) > 0 && block%l.per != 0 || !l.sig.Reduces() && block != 0 {
		return wire.ErrMalformed
	}
	g.noteShort(l, block, d)
	g.admit(l, block, &d.Label, values)
	for next := block + 1; len(rest) > 0; next++ {
		values, rest = d.Cut(rest)
		g.admit(l, next, &d.Label, values)
	}
	datagrams := uint64(1) << (block / l.per)
	if !l.sig.Reduces() {
		datagrams = l.all()
	}
	g.advance(now, l, datagrams)
	return nil
}

// ledFor finds or begins the stripe that a partial belongs to. It returns nil if the stripe is over.
func (g *Group) ledFor(d *wire.Data) (*led, error) {
	if l := g.findLed(d.Operation, d.Signature, d.Block); l != nil {
		return l, nil
	}
	lay, ok := g.layoutOf(d)
	if !ok {
		return nil, wire.ErrMalformed
	}
	index := lay.indexOf(d.Block, d.Leader)
	if op := g.pending(d.Operation); op != nil && (index < op.retired || index > 0 && op.Signature != d.Signature) {
		return nil, nil
	}
	s := lay.stripe(index)
	if s.leader != g.self.Rank {
		return nil, wire.ErrMalformed
	}
	// Unlike calls can fill the list, but never keep out the first stripes by which they are found.
	if len(g.open) >= maxOpen && (index > 0 || len(g.open) >= maxOpen+2*g.size) {
		g.node.stats.Drops[packet.Overflow]++
		return nil, nil
	}
	return g.begin(lay, s), nil
}

func (g *Group) findLed(number wire.Operation, sig wire.Signature, b wire.Block) *led {
	for _, l := range g.open {
		if l.number == number && b-l.first < wire.Block(l.stripe.blocks) && l.sig == sig {
			return l
		}
	}
	return nil
}

func (g *Group) begin(lay layout, s stripe) *led {
	l := g.newLed(lay, s)
	g.open = append(g.open, l)
	return l
}

func (g *Group) newLed(lay layout, s stripe) (l *led) {
	if n := len(g.spare); n > 0 {
		l, g.spare = g.spare[n-1], g.spare[:n-1]
	} else {
		l = new(led)
	}
	l.layout, l.stripe, l.entered, l.direct, l.repairs, l.out, l.promises = lay, s, false, 0, false, 0, false
	l.ledger.Reset(s.blocks, g.size)
	l.sums = slices.Grow(l.sums[:0], s.blocks)[:s.blocks]
	l.results = slices.Grow(l.results[:0], s.datagrams)[:s.datagrams]
	return l
}

func (g *Group) recycle(l *led) {
	for _, fragments := range [...][]*packet.Fragment{l.sums, l.results} {
		for _, f := range fragments {
			f.Release()
		}
		clear(fragments)
	}
	g.spare = append(g.spare, l)
}

// othersIn counts the ranks in a block's sum, but for this one.
func (g *Group) othersIn(l *led, block int) int {
	if l.ledger.Has(block, g.self.Rank) {
		return l.ledger.Count(block) - 1
	}
	return l.ledger.Count(block)
}

// admit adds one block of a partial to its sum, if that is not finished and the ledger allows.
func (g *Group) admit(l *led, block int, label *wire.Label, values []byte) {
	if label.Short && l.results[block] != nil {
		return
	}
	before := g.othersIn(l, block)
	verdict := l.ledger.Admit(block, &label.Ranks)
	if verdict == collective.Discard {
		return
	}
	if l.number >= setupOperations {
		g.node.stats.Partials++
		g.node.stats.Contributions += uint64(g.othersIn(l, block) - before)
	}
	g.fold(l, block, values, label.Wide, verdict == collective.Replace)
}

func (g *Group) fold(l *led, block int, values []byte, wide, first bool) {
	if len(values) == 0 {
		return
	}
	if l.sums[block] == nil {
		_, elements := l.sig.Span(l.first+wire.Block(block), 1, l.width)
		l.sums[block] = g.node.fragments.Get(&wire.Label{}, elements*l.sig.WideSize())
	}
	g.node.Kernels.Of(l.sig).Among(g.size).Fold(l.sums[block].Payload, values, wide, first)
}

// contribute enters this rank into a stripe that it leads. Its values are read when the others' are in.
func (g *Group) contribute(now packet.Time, f *flight) {
	l := g.findLed(f.op.number, f.op.sig, f.first)
	if l == nil {
		l = g.begin(f.op.layout, f.stripe)
	}
	l.entered, l.flight, l.end, f.led = true, g.landed+uint64(g.flights.Len()-1), f.end, l
	if l.audience = g.others; g.tiers.shared() {
		if delegates, ok := f.duty.hostDelegates(); ok && delegates.Len() > 0 {
			l.audience = delegates
		}
	}
	if g.goesShort(f) {
		g.entrust(f)
	}
	g.advance(now, l, l.all())
}

// advance finishes those of the given datagrams that have everyone.
func (g *Group) advance(now packet.Time, l *led, datagrams uint64) {
	if l.first == 0 && datagrams&1 != 0 && l.judges() && g.judge(now, l.number) || !l.entered {
		return
	}
	f := g.flights.At(int(l.flight - g.landed))
	for datagrams &= f.missing; datagrams != 0; {
		if i := pop(&datagrams); l.has(i, func(block int) bool { return g.othersIn(l, block) == g.size-1 }) && g.mayFinish(l, i) {
			if i == 0 {
				f.advice = g.advise(now, l.number)
			}
			f.callIn(1 << i)
			f.missing &^= 1 << i
			g.finish(l, f, i)
			g.progressAt = now
		}
	}
	g.land(now)
}

// has reports whether ok holds for every row of the ledger that a datagram depends on.
func (l *led) has(datagram int, ok func(block int) bool) bool {
	if !l.sig.Reduces() {
		return ok(0)
	}
	for block := min((datagram+1)*l.per, l.stripe.blocks) - 1; block >= datagram*l.per; block-- {
		if !ok(block) {
			return false
		}
	}
	return true
}
