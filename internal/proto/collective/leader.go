package collective

import (
	"iter"
	"slices"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// maxOpen is twice what honest ranks can make a leader hold: its own window, and one beyond it.
const maxOpen = 4 * maxInFlight

// The leader adds up the stripes that fall to this rank, sends their results, and keeps those until all have them.
type leader struct {
	*Config
	coder *coder
	open  []*reduction             // until their stripe completes
	kept  packet.Queue[*reduction] // from then until every rank is known to have their results
	spare []*reduction
}

// find returns the open reduction that holds a block.
func (l *leader) find(number wire.Operation, sig wire.Signature, width int, b wire.Block) *reduction {
	for _, r := range l.open {
		if r.number == number && b-r.first < wire.Block(r.stripe.blocks) && r.sig == sig && r.width == width {
			return r
		}
	}
	return nil
}

// all yields the open reductions and the kept.
func (l *leader) all() iter.Seq[*reduction] {
	return func(yield func(*reduction) bool) {
		for _, r := range l.open {
			if !yield(r) {
				return
			}
		}
		for i := range l.kept.Len() {
			if !yield(*l.kept.At(i)) {
				return
			}
		}
	}
}

// hasRoom reports whether the index-th stripe of an operation may begin on a partial's word. Unlike calls can fill
// the list, but never keep out the first stripes by which they are found.
func (l *leader) hasRoom(index uint64) bool {
	return len(l.open) < maxOpen || index == 0 && len(l.open) < maxOpen+2*l.Size
}

func (l *leader) begin(lay *layout, s *stripe) *reduction {
	r := reuse(&l.spare)
	r.reset(lay, s)
	l.open = append(l.open, r)
	return r
}

func (l *leader) recycle(r *reduction) {
	r.release()
	l.spare = append(l.spare, r)
}

// enter joins this rank to a stripe that it leads, at a place in its window. Its values are read when the others' are in.
func (l *leader) enter(f *inFlight, place uint64) *reduction {
	r := l.find(f.op.number, f.op.sig, f.op.width, f.first)
	if r == nil || r.frames != f.op.frames {
		r = l.begin(&f.op.layout, &f.stripe)
	}
	r.entered, r.place = true, place
	r.audience = l.Others
	if l.Tiers.SharesHosts() {
		if delegates, ok := f.delegates.OfOtherHosts(); ok && delegates.Len() > 0 {
			r.audience = delegates
		}
	}
	f.reduction = r
	return r
}

// add takes in a partial, and returns the datagrams that it may have made ready.
func (l *leader) add(r *reduction, d *wire.Data) (datagrams uint64, err error) {
	block := int(d.Block - r.first)
	values, rest := d.Cut(d.Payload)
	ownBack := d.Short && r.entered
	if d.Frame != r.frames || d.Ranks.Has(r.leader) && !ownBack || len(rest) > 0 && block%r.per != 0 || !r.sig.Reduces() && block != 0 {
		return 0, wire.ErrMalformed
	}
	r.short.learn(r, block, d)
	l.addBlock(r, block, d, values)
	for next := block + 1; len(rest) > 0; next++ {
		values, rest = d.Cut(rest)
		l.addBlock(r, next, d, values)
	}
	if !r.sig.Reduces() {
		return r.all(), nil
	}
	return 1 << (block / r.per), nil
}

// addBlock adds one block of a partial to its sum, if that is not finished and the ledger allows.
func (l *leader) addBlock(r *reduction, block int, d *wire.Data, values []byte) {
	label := &d.Label
	if label.Short && r.results[block] != nil {
		return
	}
	before := r.others(block)
	verdict := r.ledger.admit(block, &label.Ranks)
	if verdict == discard {
		return
	}
	if r.number >= SetupOperations {
		l.Counters.Partials++
		l.Counters.Contributions += uint64(r.others(block) - before)
	}
	formOfSum := label.Wide && !r.coded() || r.per == 1
	if r.frames && r.sums[block] == nil && formOfSum { // the frame becomes the sum
		r.sums[block] = packet.Claim(d)
		if r.sums[block] != nil {
			return
		}
	}
	l.fold(r, block, values, label.Wide, verdict == replace)
}

func (l *leader) fold(r *reduction, block int, values []byte, wide, first bool) {
	if len(values) == 0 {
		return
	}
	if r.sums[block] == nil {
		_, elements := r.sig.Span(r.first+wire.Block(block), 1, r.width)
		r.sums[block] = l.Pool.Get(&wire.Label{}, elements*r.sig.WideSize())
	}
	if r.coded() {
		l.Kernels.Fold(r.sig, r.sums[block].Payload, values, wide, first)
	} else {
		l.Kernels.Of(r.sig).Among(l.Size).Fold(r.sums[block].Payload, values, wide, first)
	}
}

// keepShort keeps a copy of a result that a switch has made, for those who may lack it.
func (l *leader) keepShort(f *inFlight, datagram int, d *wire.Data) {
	switch {
	case f.leader == l.Self.Rank:
		f.reduction.short.out &^= 1 << datagram
		l.Counters.Partials++
		l.Counters.Contributions += uint64(l.Size - 1)
	case f.reduction == nil:
		f.reduction = reuse(&l.spare)
		f.reduction.reset(&f.op.layout, &f.stripe)
	}
	f.reduction.results[datagram] = l.Pool.Keep(d)
	f.reduction.results[datagram].HopLimit = hopLimit
}

// complete keeps a stripe's results until a position, and lets go of older ones. This stripe has a result, so every rank
// started it, so every rank has all results up to a window before its end. That acknowledgement costs no packet.
func (l *leader) complete(f *inFlight, until uint64) {
	if i := slices.Index(l.open, f.reduction); i >= 0 {
		l.open = slices.Delete(l.open, i, i+1)
	}
	if f.reduction != nil {
		f.reduction.until = until
		l.kept.Push(f.reduction)
	}
	for l.kept.Len() > 0 && (*l.kept.At(0)).until <= f.end {
		l.recycle(l.kept.Pop())
	}
}

// abandon lets go of the reductions whose stripes will never complete. The kept results may still be asked for.
func (l *leader) abandon(w *window) {
	for _, r := range l.open {
		l.recycle(r)
	}
	l.open = nil
	for i := range w.stripes.Len() {
		if f := w.stripes.At(i); f.reduction != nil && f.leader != l.Self.Rank {
			l.recycle(f.reduction)
		}
	}
}

func (l *leader) close() {
	for l.kept.Len() > 0 {
		l.recycle(l.kept.Pop())
	}
}
