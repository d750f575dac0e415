package main

// #include "bridge.h"
import "C"

import (
	"errors"
	"fmt"
	"runtime/debug"
	"strings"
	"unsafe"

	"github.com/braid-collectives/braid/client/allreduce"
)

// A lastFailure is where braid.c keeps the details of one thread's.
type lastFailure = C.bridge_failure

var errPending = errors.New("braid: the wait has run out")

// An invalid error is about the caller's own arguments.
type invalid struct{ error }

func refuse(format string, args ...any) error { return invalid{fmt.Errorf("braid: "+format, args...)} }

// guard is the body of every exported function: it turns an error or a panic into a status.
func guard(out *lastFailure, f func() error) (status C.braid_status) {
	defer func() {
		if p := recover(); p != nil {
			describe(out, fmt.Sprintf("braid: internal error: %v\n%s", p, debug.Stack()), nil)
			status = C.BRAID_INTERNAL
		}
	}()
	err := f()
	if err == nil {
		return C.BRAID_OK
	}
	status, ranks := classify(err)
	if status != C.BRAID_PENDING {
		describe(out, err.Error(), ranks)
	}
	return status
}

func classify(err error) (C.braid_status, []int) {
	if e, ok := errors.AsType[*allreduce.RankLostError](err); ok {
		return C.BRAID_RANK_LOST, e.Ranks
	}
	if e, ok := errors.AsType[*allreduce.TimeoutError](err); ok {
		return C.BRAID_TIMEOUT, e.Ranks
	}
	if e, ok := errors.AsType[*allreduce.MismatchError](err); ok {
		if len(e.Calls) == 0 {
			return C.BRAID_MISMATCH, nil
		}
		return C.BRAID_MISMATCH, e.Calls[0].Ranks
	}
	if e, ok := errors.AsType[*allreduce.AbortError](err); ok {
		return C.BRAID_ABORTED, []int{e.Rank}
	}
	switch {
	case errors.Is(err, errPending):
		return C.BRAID_PENDING, nil
	case errors.Is(err, allreduce.ErrWithdrawn):
		return C.BRAID_WITHDRAWN, nil
	case errors.Is(err, allreduce.ErrClosed):
		return C.BRAID_CLOSED, nil
	case errors.As(err, new(invalid)):
		return C.BRAID_INVALID, nil
	}
	return C.BRAID_FAILED, nil
}

func describe(out *lastFailure, message string, ranks []int) {
	putString(&out.message[0], len(out.message), message)
	ranks = ranks[:min(len(ranks), len(out.ranks))]
	for i, r := range ranks {
		out.ranks[i] = C.int32_t(r)
	}
	out.blamed = C.size_t(len(ranks))
}

// putString writes as much of s as fits, in whole characters, and a NUL.
func putString(dst *C.char, size int, s string) {
	copy(unsafe.Slice((*byte)(unsafe.Pointer(dst)), size), strings.ToValidUTF8(s[:min(len(s), size-1)], "")+"\x00")
}
