package main

// #include "bridge.h"
import "C"

import (
	"context"
	"unsafe"

	"github.com/braid-collectives/braid/client/allreduce"
)

//export goShrink
func goShrink(out *C.bridge_failure, handle C.braid_group, next *C.braid_group) C.braid_status {
	return regroup(out, handle, next, (*allreduce.Group).Shrink)
}

//export goGrow
func goGrow(out *C.bridge_failure, handle C.braid_group, next *C.braid_group) C.braid_status {
	return regroup(out, handle, next, (*allreduce.Group).Grow)
}

func regroup(
	out *C.bridge_failure, handle C.braid_group, next *C.braid_group, how func(*allreduce.Group, context.Context) (*allreduce.Group, error),
) C.braid_status {
	return withGroup(out, handle, func(g *allreduce.Group) (err error) {
		if next == nil {
			return errNull
		}
		*next = 0
		m := &member{giveUp: func() {}, joined: make(chan struct{})}
		if m.group, err = how(g, context.Background()); err == nil {
			close(m.joined)
			*next = C.braid_group(newHandle(m))
		}
		return err
	})
}

//export goWaiting
func goWaiting(out *C.bridge_failure, handle C.braid_group, count *C.int32_t) C.braid_status {
	return withGroup(out, handle, func(g *allreduce.Group) error {
		if count == nil {
			return errNull
		}
		n, err := g.Waiting(context.Background())
		*count = C.int32_t(n)
		return err
	})
}

//export goOrigin
func goOrigin(out *C.bridge_failure, handle C.braid_group, ranks *C.int32_t, count C.size_t) C.braid_status {
	return withGroup(out, handle, func(g *allreduce.Group) error {
		old := g.Origin().Ranks
		switch {
		case ranks == nil:
			return errNull
		case old == nil:
			return refuse("only a group from braid_shrink or braid_grow has an origin")
		case count != C.size_t(len(old)):
			return refuse("the group has %d ranks, and there is room for %d", len(old), count)
		}
		dst := unsafe.Slice(ranks, count)
		for i, r := range old {
			dst[i] = C.int32_t(r)
		}
		return nil
	})
}
