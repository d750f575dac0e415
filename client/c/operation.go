package main

// #include "bridge.h"
import "C"

import (
	"cmp"
	"context"
	"errors"
	"math"
	"unsafe"

	"github.com/braid-collectives/braid/client/allreduce"
)

// An operation is what a request's handle stands for.
type operation struct {
	*allreduce.Request
	group *allreduce.Group
}

// outcome waits for the operation. An error of no known kind is the library's refusal of the arguments.
func (o *operation) outcome() error {
	err := o.Wait()
	if err == nil {
		return nil
	}
	if status, _ := classify(err); status == C.BRAID_FAILED {
		return invalid{err}
	}
	return err
}

var starters = map[C.braid_type]func(*allreduce.Group, *C.bridge_call) (*allreduce.Request, error){
	C.BRAID_INT8: start[int8], C.BRAID_INT16: start[int16], C.BRAID_INT32: start[int32], C.BRAID_INT64: start[int64],
	C.BRAID_UINT8: start[uint8], C.BRAID_UINT16: start[uint16], C.BRAID_UINT32: start[uint32], C.BRAID_UINT64: start[uint64],
	C.BRAID_FLOAT16: start[allreduce.Float16], C.BRAID_BFLOAT16: start[allreduce.BFloat16],
	C.BRAID_FLOAT32: start[float32], C.BRAID_FLOAT64: start[float64],
}

// ops gives zero, which is refused, for any other number.
var ops = map[C.braid_op]allreduce.Op{
	C.BRAID_SUM: allreduce.OpSum, C.BRAID_AVG: allreduce.OpAvg, C.BRAID_MIN: allreduce.OpMin,
	C.BRAID_MAX: allreduce.OpMax, C.BRAID_PROD: allreduce.OpProd,
	C.BRAID_BIT_AND: allreduce.OpBitAnd, C.BRAID_BIT_OR: allreduce.OpBitOr, C.BRAID_BIT_XOR: allreduce.OpBitXor,
	C.BRAID_AND: allreduce.OpAnd, C.BRAID_OR: allreduce.OpOr, C.BRAID_XOR: allreduce.OpXor,
}

const codeBits = 0x70

var codes = map[C.braid_op]allreduce.Code{
	0: "", C.BRAID_CODE_NONE: allreduce.CodeNone,
	C.BRAID_CODE_BF16: allreduce.CodeBF16, C.BRAID_CODE_INT8: allreduce.CodeInt8, C.BRAID_CODE_INT4: allreduce.CodeInt4,
}

func opOf(op C.braid_op) (allreduce.Op, error) {
	code, known := codes[op&codeBits]
	if !known {
		return 0, refuse("the op %#x has a code that is not a BRAID_CODE", op)
	}
	return ops[op&^codeBits].Coded(code), nil
}

//export goOperate
func goOperate(out *C.bridge_failure, handle C.braid_group, c *C.bridge_call, request *C.braid_request) C.braid_status {
	if request != nil {
		*request = 0
	}
	return withGroup(out, handle, func(g *allreduce.Group) error {
		begin, ok := starters[c.element]
		if !ok {
			return refuse("%d is not a braid_type", c.element)
		}
		r, err := begin(g, c)
		if err != nil {
			return err
		}
		o := &operation{r, g}
		if request == nil || await(o.Done(), 0) == nil && o.Wait() != nil {
			return o.describeMessage(c.envelope)
		}
		*request = C.braid_request(newHandle(o))
		return nil
	})
}

// parts returns how many of a call's count each of its buffers holds on this rank.
func parts(g *allreduce.Group, c *C.bridge_call) (dst, src int) {
	n, root := g.Size(), 0
	if int(c.rank) == g.Rank() {
		root = 1
	}
	switch c.kind {
	case C.BRIDGE_REDUCE:
		return root, 1
	case C.BRIDGE_REDUCE_SCATTER:
		return 1, n
	case C.BRIDGE_ALLGATHER:
		return n, 1
	case C.BRIDGE_GATHER:
		return root * n, 1
	case C.BRIDGE_SCATTER:
		return 1, root * n
	case C.BRIDGE_ALLTOALL:
		return n, n
	case C.BRIDGE_BROADCAST, C.BRIDGE_RECV, C.BRIDGE_RECV_TAGGED, C.BRIDGE_RECV_UP_TO:
		return 1, 0
	case C.BRIDGE_SEND, C.BRIDGE_SEND_TAGGED:
		return 0, 1
	}
	return 1, 1
}

// mostBytes is beyond any address space, and keeps a length from overflowing.
const mostBytes = min(1<<48, math.MaxInt)

func view[T allreduce.Element](name string, p unsafe.Pointer, count C.size_t, parts int) ([]T, error) {
	size := unsafe.Sizeof(T(0))
	switch {
	case count == 0 || parts == 0:
		return nil, nil
	case uint64(count) > mostBytes/uint64(size)/uint64(parts):
		return nil, refuse("a count of %d is more than memory can hold", count)
	case p == nil:
		return nil, refuse("%s is NULL", name)
	case uintptr(p)%size != 0:
		return nil, refuse("%s is not aligned for elements of %d bytes", name, size)
	}
	return unsafe.Slice((*T)(p), int(count)*parts), nil
}

func start[T allreduce.Element](g *allreduce.Group, c *C.bridge_call) (*allreduce.Request, error) {
	if c.parts != nil {
		return startUneven[T](g, c)
	}
	dstParts, srcParts := parts(g, c)
	dst, dstErr := view[T]("dst", c.dst, c.count, dstParts)
	src, srcErr := view[T]("src", c.src, c.count, srcParts)
	op, opErr := opOf(c.op)
	feedback, feedbackErr := feedbackOf(c.feedback)
	if err := cmp.Or(dstErr, srcErr, opErr, feedbackErr); err != nil {
		return nil, err
	}
	ctx, rank := context.Background(), int(c.rank)
	switch c.kind {
	case C.BRIDGE_ALLREDUCE:
		return allreduce.StartWithFeedback(ctx, g, op, dst, src, feedback), nil
	case C.BRIDGE_REDUCE:
		return allreduce.StartReduceWithFeedback(ctx, g, op, dst, src, rank, feedback), nil
	case C.BRIDGE_REDUCE_SCATTER:
		return allreduce.StartReduceScatterWithFeedback(ctx, g, op, dst, src, feedback), nil
	case C.BRIDGE_BROADCAST:
		return allreduce.StartBroadcast(ctx, g, dst, rank), nil
	case C.BRIDGE_ALLGATHER:
		return allreduce.StartAllGather(ctx, g, dst, src), nil
	case C.BRIDGE_GATHER:
		return allreduce.StartGather(ctx, g, dst, src, rank), nil
	case C.BRIDGE_SCATTER:
		return allreduce.StartScatter(ctx, g, dst, src, rank), nil
	case C.BRIDGE_ALLTOALL:
		return allreduce.StartAllToAll(ctx, g, dst, src), nil
	case C.BRIDGE_SEND:
		return allreduce.StartSend(ctx, g, src, rank), nil
	case C.BRIDGE_RECV:
		return allreduce.StartRecv(ctx, g, dst, rank), nil
	case C.BRIDGE_SEND_TAGGED:
		return allreduce.StartSendTagged(ctx, g, src, rank, int(c.tag)), nil
	case C.BRIDGE_RECV_TAGGED:
		return allreduce.StartRecvTagged(ctx, g, dst, rank, int(c.tag)), nil
	case C.BRIDGE_RECV_UP_TO:
		return allreduce.StartRecvUpTo(ctx, g, dst, rank, int(c.tag)), nil
	case C.BRIDGE_PROBE:
		return g.StartProbe(ctx, rank, int(c.tag)), nil
	}
	return g.StartBarrier(ctx), nil
}

//export goSetTimeout
func goSetTimeout(out *C.bridge_failure, handle C.braid_group, timeoutMS C.int64_t) C.braid_status {
	return withGroup(out, handle, func(g *allreduce.Group) error {
		switch {
		case timeoutMS == C.BRAID_FOREVER:
			return g.SetTimeout(allreduce.NoTimeout)
		case timeoutMS <= 0:
			return refuse("a timeout of %d ms is neither positive nor BRAID_FOREVER", timeoutMS)
		}
		return g.SetTimeout(milliseconds(int64(timeoutMS)))
	})
}

//export goWait
func goWait(out *C.bridge_failure, handle C.braid_request, timeoutMS C.int64_t) C.braid_status {
	return guard(out, func() error {
		o, err := find[operation](uint64(handle), "request", false)
		if err != nil {
			return err
		}
		if err := await(o.Done(), int64(timeoutMS)); err != nil {
			return err
		}
		return o.outcome()
	})
}

//export goRelease
func goRelease(out *C.bridge_failure, handle C.braid_request) C.braid_status {
	return guard(out, func() error {
		o, err := find[operation](uint64(handle), "request", true)
		if err == nil && await(o.Done(), 0) != nil {
			o.group.Abort(errors.New("a request was released before it had ended"))
			<-o.Done()
		}
		return err
	})
}
