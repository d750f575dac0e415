//go:build cgo

package main

import (
	"math"
	"sync"
	"time"
)

// handles numbers groups, requests and feedbacks in one series, so that none passes for another.
var handles = struct {
	sync.Mutex
	last   uint64
	values map[uint64]any
}{values: map[uint64]any{}}

func newHandle(value any) uint64 {
	handles.Lock()
	defer handles.Unlock()
	handles.last++
	handles.values[handles.last] = value
	return handles.last
}

// find looks a handle up, and with forget also ends it. The kind is for the error.
func find[T any](handle uint64, kind string, forget bool) (*T, error) {
	handles.Lock()
	defer handles.Unlock()
	value, ok := handles.values[handle].(*T)
	if !ok {
		return nil, refuse("%d is not the handle of a %s, or no longer", handle, kind)
	}
	if forget {
		delete(handles.values, handle)
	}
	return value, nil
}

func milliseconds(ms int64) time.Duration {
	const most = math.MaxInt64 / int64(time.Millisecond)
	return time.Duration(max(min(ms, most), -most)) * time.Millisecond
}

// await returns errPending unless done is closed in time. A negative timeout has no end.
func await(done <-chan struct{}, timeoutMS int64) error {
	select {
	case <-done:
		return nil
	default:
	}
	var expired <-chan time.Time
	if timeoutMS == 0 {
		return errPending
	} else if timeoutMS > 0 {
		expired = time.After(milliseconds(timeoutMS))
	}
	select {
	case <-done:
		return nil
	case <-expired:
		return errPending
	}
}
