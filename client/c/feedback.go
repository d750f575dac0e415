package main

// #include "bridge.h"
import "C"

import (
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/braid-collectives/braid/client/allreduce"
)

const feedbackBytes = 8 // for each element

//export goFeedbackCreate
func goFeedbackCreate(out *C.bridge_failure, count C.size_t, handle *C.braid_feedback) C.braid_status {
	return guard(out, func() error {
		if handle == nil {
			return errNull
		}
		*handle = 0
		if uint64(count) > mostBytes/feedbackBytes || !canAllocate(int(count)*feedbackBytes) {
			return refuse("a count of %d is more than memory can hold", count)
		}
		*handle = C.braid_feedback(newHandle(allreduce.NewFeedback(int(count))))
		return nil
	})
}

// canAllocate asks the kernel first, since Go ends the process if it is refused memory.
func canAllocate(bytes int) bool {
	memory, err := unix.Mmap(-1, 0, max(bytes, 1), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	return err == nil && unix.Munmap(memory) == nil
}

//export goFeedbackCopy
func goFeedbackCopy(out *C.bridge_failure, handle C.braid_feedback, values unsafe.Pointer, count C.size_t, load C.int) C.braid_status {
	return guard(out, func() error {
		f, err := find[allreduce.Feedback](uint64(handle), "feedback", false)
		if err != nil {
			return err
		}
		floats, err := view[float32]("values", values, count, 1)
		if err != nil {
			return err
		}
		transfer := f.Save
		if load != 0 {
			transfer = f.Load
		}
		if err := transfer(floats); err != nil {
			return invalid{err}
		}
		return nil
	})
}

//export goFeedbackDestroy
func goFeedbackDestroy(out *C.bridge_failure, handle C.braid_feedback) C.braid_status {
	return guard(out, func() error {
		_, err := find[allreduce.Feedback](uint64(handle), "feedback", true)
		return err
	})
}

// feedbackOf returns nil for the handle 0.
func feedbackOf(handle C.braid_feedback) (*allreduce.Feedback, error) {
	if handle == 0 {
		return nil, nil
	}
	return find[allreduce.Feedback](uint64(handle), "feedback", false)
}
