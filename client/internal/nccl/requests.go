package nccl

import (
	"errors"
	"slices"
	"sync"
	"unsafe"

	"github.com/braid-collectives/braid/client/allreduce"
)

// Slots is how many requests a connection or a collective communicator may have. NCCL makes up to 64.
const Slots = 256

// A Slot names a request among those of its connection or communicator.
type Slot int

// Busy is for a call that NCCL is to make again later.
const Busy Slot = -1

type request struct {
	*allreduce.Request
	buffers [][]byte   // NCCL's, that Braid uses until the operation ends
	finish  func() int // follows success, and returns the size to report
}

// Requests are those of one connection or collective communicator.
type Requests struct {
	group *group

	mu    sync.Mutex
	slots []*request // nil where free
}

// add starts a request, unless there is no slot for it.
func (q *Requests) add(start func() *request) Slot {
	q.mu.Lock()
	defer q.mu.Unlock()
	slot := slices.Index(q.slots, nil)
	if slot < 0 && len(q.slots) == Slots {
		return Busy
	}
	if slot < 0 {
		slot = len(q.slots)
		q.slots = append(q.slots, nil)
	}
	q.slots[slot] = start()
	return Slot(slot)
}

// Test reports whether a request has succeeded, and then frees its slot. One that has failed goes on failing.
func (q *Requests) Test(slot Slot) (done bool, size int, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if int(slot) >= len(q.slots) || q.slots[slot] == nil {
		return false, 0, Refuse("the request has been completed already")
	}
	r := q.slots[slot]
	if !r.ended() {
		return false, 0, nil
	}
	if err := r.Wait(); err != nil {
		return false, 0, q.group.explain(err)
	}
	q.slots[slot] = nil
	return true, r.finish(), nil
}

func (r *request) ended() bool {
	select {
	case <-r.Done():
		return true
	default:
		return false
	}
}

// Release returns once Braid has done with a region. When NCCL aborts a communicator it deregisters and frees the
// buffers of requests in flight, and only then closes their connections.
func (q *Requests) Release(region []byte) {
	q.cancel(func(r *request) bool {
		return slices.ContainsFunc(r.buffers, func(buffer []byte) bool { return overlap(buffer, region) })
	})
}

func (q *Requests) cancelAll() { q.cancel(func(*request) bool { return true }) }

// cancel ends the chosen requests that are in flight, which breaks the group.
func (q *Requests) cancel(chosen func(*request) bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, r := range q.slots {
		if r != nil && !r.ended() && chosen(r) {
			q.group.Abort(errors.New("NCCL gave up a communicator with requests in flight"))
			<-r.Done()
		}
	}
}

func overlap(a, b []byte) bool {
	start := func(s []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(s))) }
	return max(start(a), start(b)) < min(start(a)+uintptr(len(a)), start(b)+uintptr(len(b)))
}
