package main

// #include "nccl.h"
import "C"

import (
	"cmp"
	"unsafe"

	"github.com/braid-collectives/braid/client/internal/nccl"
)

func ncclReduction(element, op C.int) nccl.Reduction {
	return nccl.Reduction{Type: int(element), Op: int(op)}
}

func ncclBuffer(p unsafe.Pointer, count C.size_t, width int) ([]byte, error) {
	switch {
	case count == 0 || width == 0:
		return nil, nil
	case count > nccl.MaxBytes/C.size_t(width):
		return nil, nccl.Refuse("a request has more than the %d bytes that the device's properties allow", nccl.MaxBytes)
	case p == nil:
		return nil, nccl.Refuse("a buffer is NULL")
	}
	return unsafe.Slice((*byte)(p), int(count)*width), nil
}

// ncclWindow returns a window's pieces, and this rank's share of it, which is at own.
func ncclWindow(c *nccl.Collective, w *C.nccl_window, own unsafe.Pointer) (window nccl.Window, pieces [][]byte, share []byte, err error) {
	window = nccl.Window{PerRank: uint64(w.per_rank), Offset: uint64(w.offset), Bytes: uint64(w.bytes)}
	for _, p := range unsafe.Slice(w.pieces, max(w.count, 0)) {
		piece, err := ncclBuffer(p.address, p.size, 1)
		if err != nil {
			return window, nil, nil, err
		}
		pieces = append(pieces, piece)
	}
	from, to, err := c.Own(window)
	if err == nil {
		share, err = ncclBuffer(own, C.size_t(to-from), 1)
	}
	return window, pieces, share, err
}

// ncclPost starts a request. Its id has its communicator's in it, so that none outlives that.
func ncclPost(comm C.nccl_id, collective bool, request *C.nccl_id, start func(*ncclComm) (nccl.Slot, error)) C.int {
	return ncclWith(comm, "communicator", false, func(c *ncclComm) error {
		if collective != (c.collective != nil) {
			return nccl.Refuse("the communicator is from the other table")
		}
		slot, err := start(c)
		if slot != nccl.Busy {
			*request = comm*nccl.Slots + C.nccl_id(slot)
		}
		return err
	})
}

func ncclMessage(comm C.nccl_id, data unsafe.Pointer, size C.size_t, request *C.nccl_id, start func(*nccl.Conn, []byte) (nccl.Slot, error)) C.int {
	return ncclPost(comm, false, request, func(c *ncclComm) (nccl.Slot, error) {
		buffer, err := ncclBuffer(data, size, 1)
		if err != nil {
			return nccl.Busy, err
		}
		return start(c.conn, buffer)
	})
}

//export goNcclSend
func goNcclSend(comm C.nccl_id, data unsafe.Pointer, size C.size_t, request *C.nccl_id) C.int {
	return ncclMessage(comm, data, size, request, (*nccl.Conn).Send)
}

//export goNcclReceive
func goNcclReceive(comm C.nccl_id, data unsafe.Pointer, size C.size_t, request *C.nccl_id) C.int {
	return ncclMessage(comm, data, min(size, nccl.MaxBytes), request, (*nccl.Conn).Receive)
}

//export goNcclAllReduce
func goNcclAllReduce(comm C.nccl_id, srcAt, dstAt unsafe.Pointer, count C.size_t, element, op C.int, request *C.nccl_id) C.int {
	return ncclPost(comm, true, request, func(c *ncclComm) (nccl.Slot, error) {
		reduction := ncclReduction(element, op)
		src, srcErr := ncclBuffer(srcAt, count, reduction.Width())
		dst, dstErr := ncclBuffer(dstAt, count, reduction.Width())
		if err := cmp.Or(srcErr, dstErr); err != nil {
			return nccl.Busy, err
		}
		return c.collective.AllReduce(reduction, dst, src)
	})
}

//export goNcclAllGather
func goNcclAllGather(comm C.nccl_id, srcAt unsafe.Pointer, dst *C.nccl_window, request *C.nccl_id) C.int {
	return ncclPost(comm, true, request, func(c *ncclComm) (nccl.Slot, error) {
		window, pieces, src, err := ncclWindow(c.collective, dst, srcAt)
		if err != nil {
			return nccl.Busy, err
		}
		return c.collective.AllGather(window, pieces, src)
	})
}

//export goNcclReduceScatter
func goNcclReduceScatter(comm C.nccl_id, src *C.nccl_window, dstAt unsafe.Pointer, element, op C.int, request *C.nccl_id) C.int {
	return ncclPost(comm, true, request, func(c *ncclComm) (nccl.Slot, error) {
		window, pieces, dst, err := ncclWindow(c.collective, src, dstAt)
		if err != nil {
			return nccl.Busy, err
		}
		return c.collective.ReduceScatter(ncclReduction(element, op), window, dst, pieces)
	})
}

//export goNcclTest
func goNcclTest(request C.nccl_id, done, size *C.int) C.int {
	return ncclWith(request/nccl.Slots, "communicator", false, func(c *ncclComm) error {
		ended, bytes, err := c.Test(nccl.Slot(request % nccl.Slots))
		*done = ncclBool(ended)
		if ended && size != nil {
			*size = C.int(bytes)
		}
		return err
	})
}
