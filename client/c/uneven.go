package main

// #include "bridge.h"
import "C"

import (
	"cmp"
	"context"
	"fmt"
	"unsafe"

	"github.com/braid-collectives/braid/client/allreduce"
)

// views returns the slices that an array of pointers and one of counts describe.
func views[T allreduce.Element](name string, pointers *unsafe.Pointer, counts *C.size_t, ranks int) ([][]T, error) {
	if pointers == nil || counts == nil {
		return nil, refuse("%s or %s_counts is NULL", name, name)
	}
	parts := make([][]T, ranks)
	for r, p := range unsafe.Slice(pointers, ranks) {
		var err error
		parts[r], err = view[T](name, p, unsafe.Slice(counts, ranks)[r], 1)
		if err != nil {
			return nil, fmt.Errorf("%w, in the part of rank %d", err, r)
		}
	}
	return parts, nil
}

func startUneven[T allreduce.Element](g *allreduce.Group, c *C.bridge_call) (*allreduce.Request, error) {
	var dst, src []T
	var dsts, srcs [][]T
	var dstErr, srcErr error
	// A buffer that has a part for each rank in the even call is a list here.
	ctx, root, atRoot := context.Background(), int(c.rank), int(c.rank) == g.Rank()
	switch {
	case c.kind == C.BRIDGE_SCATTER || c.kind == C.BRIDGE_REDUCE_SCATTER:
		dst, dstErr = view[T]("dst", c.dst, c.count, 1)
	case c.kind != C.BRIDGE_GATHER || atRoot:
		dsts, dstErr = views[T]("dst", c.parts.dst, c.parts.dst_counts, g.Size())
	}
	switch {
	case c.kind == C.BRIDGE_GATHER || c.kind == C.BRIDGE_ALLGATHER:
		src, srcErr = view[T]("src", c.src, c.count, 1)
	case c.kind != C.BRIDGE_SCATTER || atRoot:
		srcs, srcErr = views[T]("src", c.parts.src, c.parts.src_counts, g.Size())
	}
	op, opErr := opOf(c.op)
	if err := cmp.Or(dstErr, srcErr, opErr); err != nil {
		return nil, err
	}
	switch c.kind {
	case C.BRIDGE_ALLGATHER:
		return allreduce.StartAllGatherV(ctx, g, dsts, src), nil
	case C.BRIDGE_GATHER:
		return allreduce.StartGatherV(ctx, g, dsts, src, root), nil
	case C.BRIDGE_SCATTER:
		return allreduce.StartScatterV(ctx, g, dst, srcs, root), nil
	case C.BRIDGE_REDUCE_SCATTER:
		return allreduce.StartReduceScatterV(ctx, g, op, dst, srcs), nil
	}
	return allreduce.StartAllToAllV(ctx, g, dsts, srcs), nil
}
