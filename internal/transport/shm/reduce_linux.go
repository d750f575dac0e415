//go:build !portable

package shm

import (
	"github.com/braid-collectives/braid/internal/cpu/kernel"
	"github.com/braid-collectives/braid/wire"
)

// wholeLimit is the most bytes of other ranks that each rank adds up for itself, to save a step.
const wholeLimit = 16 << 10

// tileBytes is a sum that stays in the first-level cache while all ranks' values pass by.
const tileBytes = 8 << 10

// An adder is the arithmetic of one call.
type adder struct {
	*kernel.Kernel
	size, wide int // of an element, and of its sum
	tile       int // bytes of elements whose sum fits in tileBytes
}

// adder remembers the last call's, since calls mostly repeat.
func (e *Engine) adder(c *Call) *adder {
	if e.adding != c.Signature {
		size, wide := c.Type.Size(), c.WideSize()
		e.adding = c.Signature
		e.lastAdder = adder{e.Kernels.Of(c.Signature).Among(e.Size), size, wide, tileBytes / wide * size &^ (cacheLine - 1)}
	}
	return &e.lastAdder
}

// reduce performs AllReduce and Reduce, as a reduce-scatter and a gather in a pipeline.
//
// The tensor passes in chunks of one slot, and each rank leads one part of each chunk. A rank posts its values
// for the parts that others lead. Each leader adds them up and overwrites them with the result, which the
// rank collects as it fills that slot again. So a chunk takes one step, and the work is shared evenly.
//
// Posting each result once would copy less. But this way a cache line is only ever written by the core
// that has just read it, which is up to twice as fast where cores share no cache.
func (e *Engine) reduce(c *Call) error {
	a, dst := e.adder(c), c.Dst
	wants := func(r int) bool { return c.Collective == wire.AllReduce || r == int(c.Root) }
	if !wants(e.Rank) {
		dst = nil
	}
	if e.likeKernels && len(c.Src)*(e.Size-1) <= wholeLimit || len(c.Src) == 0 {
		return e.reduceWhole(a, dst, c.Src)
	}
	chunks := ceil(len(c.Src), slotSize(e.Size))
	width := roundUp(ceil(len(c.Src), chunks*e.Size), cacheLine)
	part := func(buf []byte, chunk, r int) []byte { return piece(buf, chunk*e.Size+r, width) }
	for chunk := 0; ; chunk++ {
		for r := range e.Size {
			lane := e.next().data[r*width:]
			switch {
			case r == e.Rank:
			case chunk < 2:
				copy(lane, part(c.Src, chunk, r))
			default:
				exchange(part(dst, chunk-2, r), lane, part(c.Src, chunk, r))
			}
		}
		if chunk > chunks {
			return nil
		}
		if err := e.step(); err != nil {
			return err
		}
		e.lead(a, part(dst, chunk, e.Rank), part(c.Src, chunk, e.Rank), e.Rank*width, wants)
	}
}

// exchange empties a lane into out, and fills it from in.
func exchange(out, lane, in []byte) {
	for i := range ceil(max(len(out), len(in)), tileBytes) {
		copy(piece(out, i, tileBytes), lane[i*tileBytes:])
		copy(lane[i*tileBytes:], piece(in, i, tileBytes))
	}
}

// lead finishes this rank's part of a chunk, and hands it to the ranks that want it.
func (e *Engine) lead(a *adder, dst, own []byte, offset int, wants func(int) bool) {
	if len(dst) == 0 {
		dst = e.next().data[offset:][:len(own)] // nobody reads a rank's lane to itself
	}
	for i := range ceil(len(own), a.tile) {
		result, at := piece(dst, i, a.tile), offset+i*a.tile
		e.addTile(a, e.posted(), result, piece(own, i, a.tile), e.Rank, at)
		for r, s := range e.posted() {
			if r != e.Rank && wants(r) {
				copy(s.data[at:], result)
			}
		}
	}
}

// reduceWhole has every rank add all values, in one order and so to the same bits.
func (e *Engine) reduceWhole(a *adder, dst, src []byte) error {
	if e.Size == 2 && len(src) > briefBytes {
		return e.reducePair(a, dst, src)
	}
	slots := e.slots[(e.steps+1)%2]
	if len(src) <= briefBytes {
		slots = e.briefs[(e.steps+1)%2]
	}
	copy(slots[e.Rank].data, src)
	err := e.step()
	if err == nil {
		e.add(a, slots, dst, slots[0].data[:len(dst)], 0, 0)
	}
	return err
}

// reducePair is reduceWhole for two ranks, which swap trays at each call: a rank alone reads the other's, and may
// then fill it. So here too a cache line is written by the core that has just read it.
func (e *Engine) reducePair(a *adder, dst, src []byte) error {
	copy(e.trays[e.Rank], src)
	if err := e.step(); err != nil {
		return err
	}
	e.trays[0], e.trays[1] = e.trays[1], e.trays[0]
	theirs := e.trays[e.Rank][:len(dst)]
	if e.Rank == 0 {
		e.add(a, []slot{1: {data: theirs}}, dst, src, 0, 0)
	} else { // dst may be src, which comes second
		e.add(a, []slot{1: {data: src}}, theirs, theirs, 0, 0)
		copy(dst, theirs)
	}
	return nil
}

// reduceScatter passes a piece of every rank's part in each step.
func (e *Engine) reduceScatter(c *Call) error {
	a, size, width := e.adder(c), len(c.Dst), slotSize(e.Size)/e.Size
	for i := range max(1, ceil(size, width)) {
		e.postParts(c.Src, size, i, width)
		if err := e.step(); err != nil {
			return err
		}
		e.add(a, e.posted(), piece(c.Dst, i, width), piece(piece(c.Src, e.Rank, size), i, width), e.Rank, e.Rank*width)
	}
	return nil
}

// add reduces first, which is the values of one rank, with those that all others have posted at an offset.
// dst may be first.
func (e *Engine) add(a *adder, slots []slot, dst, first []byte, rank, offset int) {
	for at := 0; at < len(dst); at += a.tile {
		end := min(at+a.tile, len(dst))
		e.addTile(a, slots, dst[at:end], first[at:end], rank, offset+at)
	}
}

func (e *Engine) addTile(a *adder, slots []slot, dst, first []byte, rank, offset int) {
	sum := dst
	if a.wide != a.size {
		sum = e.scratch[:len(dst)/a.size*a.wide]
	}
	if address(sum) != address(first) {
		a.Load(sum, first)
	}
	for r, s := range slots {
		if r != rank {
			a.MergeRaw(sum, s.data[offset:][:len(dst)])
		}
	}
	a.Finish(dst, sum, e.Size)
}
