package allreduce

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/braid-collectives/braid/internal/proto/collective"
	"github.com/braid-collectives/braid/wire"
)

// Parts cuts buf into consecutive slices of the given lengths, for the collectives whose names end in V. It panics if
// buf is too short.
func Parts[T Element](buf []T, counts []int) [][]T {
	parts, rest := make([][]T, len(counts)), slices.Clip(buf)
	for i, n := range counts {
		parts[i], rest = rest[:n:n], rest[n:]
	}
	return parts
}

// AllGatherV is AllGather for parts of any lengths: it puts rank r's src into every rank's dst[r], which src may be.
//
// Here and in the other V calls, a [][]T has a slice for each rank, which may be empty and lie anywhere. If any is
// not as long as its counterpart on the other rank, all ranks get a [*MismatchError], and nothing is written.
func AllGatherV[T Element](ctx context.Context, g *Group, dst [][]T, src []T) error {
	return g.call(ctx, allGatherV(g, dst, src))
}

// StartAllGatherV is AllGatherV without the wait. Like the other V calls it keeps the slices, but not the list of them.
func StartAllGatherV[T Element](ctx context.Context, g *Group, dst [][]T, src []T) *Request {
	return g.start(ctx, allGatherV(g, dst, src))
}

func allGatherV[T Element](g *Group, dst [][]T, src []T) call {
	return newCall[T](wire.AllGather, nil, nil, nil).uneven(g, bytesOfEach(dst), slices.Repeat([][]byte{bytesOf(src)}, g.Size()))
}

// GatherV is AllGatherV for the root alone. The other ranks' dst is not used, and may be nil.
func GatherV[T Element](ctx context.Context, g *Group, dst [][]T, src []T, root int) error {
	return g.call(ctx, gatherV(g, dst, src, root))
}

// StartGatherV is GatherV without the wait.
func StartGatherV[T Element](ctx context.Context, g *Group, dst [][]T, src []T, root int) *Request {
	return g.start(ctx, gatherV(g, dst, src, root))
}

func gatherV[T Element](g *Group, dst [][]T, src []T, root int) call {
	c := newCall[T](wire.Gather, nil, nil, nil).rooted(g, root)
	return c.uneven(g, atRoot(g, dst, root), onlyFor(g, src, c.signature.Root))
}

// ScatterV puts the root's src[r] into rank r's dst. The root's dst may be its own src[root]. The other ranks' src
// is not used, and may be nil.
func ScatterV[T Element](ctx context.Context, g *Group, dst []T, src [][]T, root int) error {
	return g.call(ctx, scatterV(g, dst, src, root))
}

// StartScatterV is ScatterV without the wait.
func StartScatterV[T Element](ctx context.Context, g *Group, dst []T, src [][]T, root int) *Request {
	return g.start(ctx, scatterV(g, dst, src, root))
}

func scatterV[T Element](g *Group, dst []T, src [][]T, root int) call {
	c := newCall[T](wire.Scatter, nil, nil, nil).rooted(g, root)
	return c.uneven(g, onlyFor(g, dst, c.signature.Root), atRoot(g, src, root))
}

// AllToAllV puts rank i's src[j] into rank j's dst[i]. A rank's part for itself may be the same slice in both.
func AllToAllV[T Element](ctx context.Context, g *Group, dst, src [][]T) error {
	return g.call(ctx, allToAllV(g, dst, src))
}

// StartAllToAllV is AllToAllV without the wait.
func StartAllToAllV[T Element](ctx context.Context, g *Group, dst, src [][]T) *Request {
	return g.start(ctx, allToAllV(g, dst, src))
}

func allToAllV[T Element](g *Group, dst, src [][]T) call {
	return newCall[T](wire.AllToAll, nil, nil, nil).uneven(g, bytesOfEach(dst), bytesOfEach(src))
}

// ReduceScatterV reduces src[r] over all ranks into rank r's dst, which may be that slice. It is a Reduce to each
// rank, and counts as so many operations; so after a MismatchError the dst of lower ranks may have been written.
func ReduceScatterV[T Element](ctx context.Context, g *Group, op Op, dst []T, src [][]T) error {
	return StartReduceScatterV(ctx, g, op, dst, src).Wait()
}

// StartReduceScatterV is ReduceScatterV without the wait.
func StartReduceScatterV[T Element](ctx context.Context, g *Group, op Op, dst []T, src [][]T) *Request {
	if err := checkParts(g, onlyFor(g, dst, wire.Rank(g.Rank())), bytesOfEach(src)); err != nil {
		return refused(fmt.Errorf("allreduce: ReduceScatterV: %w", err))
	}
	calls := make([]call, len(src))
	for r := range calls {
		calls[r] = reduce(g, op, dst, src[r], r)
		if calls[r].err != nil {
			return refused(calls[r].err)
		}
	}
	return g.inTurn(ctx, func() *Request {
		all, started := &Request{done: make(chan struct{})}, make([]*Request, len(calls))
		for r, c := range calls {
			started[r] = g.startNow(ctx, c)
		}
		go func() {
			all.err = WaitAll(started...)
			close(all.done)
		}()
		return all
	})
}

func bytesOfEach[T Element](parts [][]T) [][]byte {
	each := make([][]byte, len(parts))
	for r, part := range parts {
		each[r] = bytesOf(part)
	}
	return each
}

// atRoot returns the root's parts there, and empty ones elsewhere.
func atRoot[T Element](g *Group, parts [][]T, root int) [][]byte {
	if g.Rank() != root {
		return make([][]byte, g.Size())
	}
	return bytesOfEach(parts)
}

// onlyFor returns parts that are empty but for one rank's.
func onlyFor[T Element](g *Group, part []T, r wire.Rank) [][]byte {
	parts := make([][]byte, g.Size())
	parts[r] = bytesOf(part)
	return parts
}

// uneven gives a call what it receives from each rank, and sends to each.
func (c call) uneven(g *Group, dst, src [][]byte) call {
	if c.err != nil {
		return c
	}
	if err := checkParts(g, dst, src); err != nil {
		c.err = fmt.Errorf("allreduce: %vV: %w", c.signature.Collective, err)
		return c
	}
	c.signature, c.parts = c.signature.Uneven(), collective.NewParts(wire.Rank(g.Rank()), src, dst)
	c.dst, c.src = c.parts.Sum()
	return c
}

// checkParts requires a part for each rank, and that none which is written overlaps another.
func checkParts(g *Group, dst, src [][]byte) error {
	type span struct {
		part    []byte
		written bool
	}
	switch {
	case len(dst) != g.Size():
		return fmt.Errorf("dst has %d parts, and must have one for each of %d ranks", len(dst), g.Size())
	case len(src) != g.Size():
		return fmt.Errorf("src has %d parts, and must have one for each of %d ranks", len(src), g.Size())
	}
	spans := make([]span, 0, 2*g.Size())
	for r := range g.Size() {
		inPlace := r == g.Rank() && startsAt(dst[r], src[r], 0) && len(dst[r]) == len(src[r])
		spans = append(spans, span{src[r], false}, span{dst[r], !inPlace})
	}
	spans = slices.DeleteFunc(spans, func(s span) bool { return len(s.part) == 0 })
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(address(a.part), address(b.part)) })
	var usedUpTo, writtenUpTo uintptr
	for _, s := range spans {
		start := address(s.part)
		if start < writtenUpTo || s.written && start < usedUpTo {
			return errors.New("a part of dst overlaps another, or src: only this rank's own may be the same slice in both")
		}
		usedUpTo = max(usedUpTo, start+uintptr(len(s.part)))
		if s.written {
			writtenUpTo = usedUpTo
		}
	}
	return nil
}
