package allreduce

import (
	"context"

	"github.com/braid-collectives/braid/wire"
)

// Broadcast copies the root's buf into every other rank's, which must have the same length.
func Broadcast[T Element](ctx context.Context, g *Group, buf []T, root int) error {
	return g.call(ctx, broadcast(g, buf, root))
}

// StartBroadcast is Broadcast without the wait.
func StartBroadcast[T Element](ctx context.Context, g *Group, buf []T, root int) *Request {
	return g.start(ctx, broadcast(g, buf, root))
}

func broadcast[T Element](g *Group, buf []T, root int) call {
	return newCall(wire.Broadcast, buf, buf, buf).rooted(g, root)
}

// AllGather puts rank r's src into the r-th part of every rank's dst. So dst is Size times as long as src,
// which may be this rank's part of it.
func AllGather[T Element](ctx context.Context, g *Group, dst, src []T) error {
	return g.call(ctx, allGather(g, dst, src))
}

// StartAllGather is AllGather without the wait.
func StartAllGather[T Element](ctx context.Context, g *Group, dst, src []T) *Request {
	return g.start(ctx, allGather(g, dst, src))
}

func allGather[T Element](g *Group, dst, src []T) call {
	return newCall(wire.AllGather, src, dst, src).gathering(g)
}

// Gather is AllGather for the root alone. The other ranks' dst is not used, and may be nil.
func Gather[T Element](ctx context.Context, g *Group, dst, src []T, root int) error {
	return g.call(ctx, gather(g, dst, src, root))
}

// StartGather is Gather without the wait.
func StartGather[T Element](ctx context.Context, g *Group, dst, src []T, root int) *Request {
	return g.start(ctx, gather(g, dst, src, root))
}

func gather[T Element](g *Group, dst, src []T, root int) call {
	if g.Rank() != root {
		return newCall(wire.Gather, src, nil, src).rooted(g, root)
	}
	return newCall(wire.Gather, src, dst, src).rooted(g, root).gathering(g)
}

// Scatter puts the r-th part of the root's src into rank r's dst. The root's dst may be its own part of
// src. The other ranks' src is not used, and may be nil.
func Scatter[T Element](ctx context.Context, g *Group, dst, src []T, root int) error {
	return g.call(ctx, scatter(g, dst, src, root))
}

// StartScatter is Scatter without the wait.
func StartScatter[T Element](ctx context.Context, g *Group, dst, src []T, root int) *Request {
	return g.start(ctx, scatter(g, dst, src, root))
}

func scatter[T Element](g *Group, dst, src []T, root int) call {
	if g.Rank() != root {
		return newCall(wire.Scatter, dst, dst, nil).rooted(g, root)
	}
	return newCall(wire.Scatter, dst, dst, src).rooted(g, root).scattering(g)
}

// AllToAll puts the j-th part of rank i's src into the i-th part of rank j's dst. The two have one length,
// which is a multiple of Size, and do not overlap.
func AllToAll[T Element](ctx context.Context, g *Group, dst, src []T) error {
	return g.call(ctx, allToAll(g, dst, src))
}

// StartAllToAll is AllToAll without the wait.
func StartAllToAll[T Element](ctx context.Context, g *Group, dst, src []T) *Request {
	return g.start(ctx, allToAll(g, dst, src))
}

func allToAll[T Element](g *Group, dst, src []T) call {
	c := newCall(wire.AllToAll, src[:len(src)/g.Size()], dst, src)
	switch {
	case len(src)%g.Size() != 0:
		return c.refuse("src has %d elements, which do not divide among %d ranks", len(src), g.Size())
	case overlap(c.dst, c.src):
		return c.refuse("dst and src overlap: pass separate slices")
	}
	return c.alike()
}
