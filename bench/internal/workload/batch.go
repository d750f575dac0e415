package workload

import (
	"context"

	"github.com/braid-collectives/braid/bench/internal/pattern"
	"github.com/braid-collectives/braid/client/allreduce"
)

// buffers are those of one operation.
type buffers struct{ dst, src []byte }

// A batch is the Workload of any Collective.
type batch struct {
	Collective
	pattern.Case
	place
	element int // bytes
	memory  *Memory
	operate func(ctx context.Context, all []buffers) error

	round   int
	src     span
	dst     []span
	inPlace bool // dst and src overlap
	all     []buffers
}

// New is this rank's part in a call.
func (c Collective) New(g *allreduce.Group, call Call, memory *Memory) Workload {
	b := &batch{
		Collective: c, Case: c.Pattern(call, g.Rank(), g.Size()), place: place{rank: g.Rank(), ranks: g.Size(), root: call.Root},
		element: call.Type.Size(), memory: memory, operate: typed[call.Type](g, c.Name, call),
	}
	if call.Coded() {
		return newCoded(b, g, call)
	}
	return b
}

// Pattern is where a rank's inputs and results are cut from.
func (c Collective) Pattern(call Call, rank, ranks int) pattern.Case {
	if c.Reduces {
		return pattern.Reduce(call.Type, call.Op, rank, ranks)
	}
	return pattern.Copy(call.Type, call.Root)
}

func (b *batch) Prepare(shape Shape, round int) {
	b.count, _ = b.Fit(shape.Count, b.ranks)
	b.round, b.all = round, b.all[:0]
	b.src, b.dst = b.layout(b.place)
	dst := span{b.dst[0].offset, len(b.dst) * b.dst[0].length}
	b.inPlace = shape.InPlace && b.Name != allToAll && b.Name != sendRecv && dst.length > 0 && (dst.holds(b.src) || b.src.holds(dst))

	bytes := b.count * b.element
	srcMemory := resize(&b.memory.src, shape.Batch*bytes)
	dstMemory := srcMemory
	if !b.inPlace {
		dstMemory = resize(&b.memory.dst, shape.Batch*bytes)
	}
	clear(dstMemory)
	for i := range shape.Batch {
		cut := func(memory []byte, s span) []byte {
			if !b.inPlace {
				s.offset = 0
			}
			return memory[i*bytes+s.offset*b.element:][:s.length*b.element]
		}
		b.all = append(b.all, buffers{cut(dstMemory, dst), cut(srcMemory, b.src)})
		b.Input.From(b.start(i)+b.src.offset).Fill(b.all[i].src, round)
	}
}

// start is where in the pattern an operation of the batch begins.
func (b *batch) start(i int) int { return i * b.count }

func (b *batch) Run(ctx context.Context) error { return b.operate(ctx, b.all) }

// Wrong also counts what was written to a separate input.
func (b *batch) Wrong() (wrong int64) {
	for i, op := range b.all {
		if len(op.dst) != len(b.dst)*b.dst[0].length*b.element {
			wrong += int64(max(b.count, 1))
			continue
		}
		for j, s := range b.dst {
			bytes := s.length * b.element
			wrong += b.Want.From(b.start(i)+s.offset).Wrong(op.dst[j*bytes:][:bytes], b.round)
		}
		if !b.inPlace {
			wrong += b.Input.From(b.start(i)+b.src.offset).Wrong(op.src, b.round)
		}
	}
	return wrong
}
