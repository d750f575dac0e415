package relay

import (
	"sync/atomic"
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
)

// What a shard may keep on the heap whatever its Memory. docs/datapath.md adds these up to switchd's floor.
const (
	packetFloor  = 8 << 20
	sessionFloor = 3 << 20
	cacheFloor   = 1 << 20
)

const (
	// HeapSlack is the garbage that a process may hold, in percent of its live heap, for Memory to bound it.
	HeapSlack = 25
	// grantBytes of heap take grantCost of Memory, which leaves room for that and for the allocator's own.
	grantBytes, grantCost = 192 << 10, 256 << 10
	settleEvery           = 5 * time.Second
)

// A budget counts the bytes of Memory that all shards of a switch have taken. It changes only by whole grants
// and chunks of slots.
type budget struct {
	slots, heap               atomic.Int64
	packets, sessions, caches atomic.Int64 // heap, by its use
}

// An allowance is the heap that one shard may fill for one use: its floor, and what the budget has granted it.
type allowance struct {
	budget *budget
	memory int64
	use    *atomic.Int64 // the budget's count for this use
	most   int64         // that it may reach

	floor, grants int64
	peak          int64 // the most that was asked for since it last settled
	claimed       int64
}

func (a *allowance) size() int64 { return a.floor + a.grants*grantBytes }

// covers reports whether the allowance holds so many bytes, and takes grants as far as they help.
func (a *allowance) covers(bytes int64) bool {
	a.peak = max(a.peak, bytes)
	for bytes > a.size() {
		if !a.grow() {
			return false
		}
	}
	return true
}

func (a *allowance) grow() bool {
	b := a.budget
	heap := b.heap.Load()
	if a.use.Load()+grantCost > a.most || heap+b.slots.Load()+grantCost > a.memory {
		return false
	}
	if b.heap.CompareAndSwap(heap, heap+grantCost) {
		a.use.Add(grantCost)
		a.grants++
	}
	return true
}

// resize changes what one holder has claimed of the allowance, unless there is no room for the increase.
func (a *allowance) resize(claim *int64, bytes int64) bool {
	claimed := a.claimed + bytes - *claim
	if bytes > *claim && !a.covers(claimed) {
		return false
	}
	a.claimed, *claim = claimed, bytes
	return true
}

// settle gives up the grants that it has not needed since it last settled, if that is half of them or more.
// They count against the budget until they are passed to repay.
func (a *allowance) settle(inUse int64) (unneeded int64) {
	needed := max(0, max(a.peak, inUse)-a.floor+grantBytes-1) / grantBytes
	if 2*needed <= a.grants {
		unneeded = a.grants - needed
	}
	a.grants -= unneeded
	a.peak = 0
	return unneeded
}

// repay may be called from any goroutine.
func (a *allowance) repay(grants int64) {
	a.use.Add(-grants * grantCost)
	a.budget.heap.Add(-grants * grantCost)
}

// allowances are one shard's. No use may take all of Memory from the slots, or from the other two.
type allowances struct {
	packets  allowance // that wait or are in flight, and the spare ones
	sessions allowance // jobs, members, records and connections: what does not fit is refused
	caches   allowance // plans, reports and tracked blocks: what does not fit is done without
	settleAt packet.Time
}

func newAllowances(b *budget, memory int64) allowances {
	return allowances{
		packets:  allowance{budget: b, memory: memory, use: &b.packets, most: memory / 2, floor: packetFloor},
		sessions: allowance{budget: b, memory: memory, use: &b.sessions, most: memory / 2, floor: sessionFloor},
		caches:   allowance{budget: b, memory: memory, use: &b.caches, most: memory / 4, floor: cacheFloor},
	}
}

func (a *allowances) deadline() packet.Time {
	if a.packets.grants+a.sessions.grants+a.caches.grants == 0 {
		return packet.Never
	}
	return a.settleAt
}

// settle returns a function that repays the grants which are no longer needed, or nil if there are none.
func (a *allowances) settle(now packet.Time, packetBytes int64) (repay func()) {
	a.settleAt = now + settleEvery
	packets, sessions, caches := a.packets.settle(packetBytes), a.sessions.settle(a.sessions.claimed), a.caches.settle(a.caches.claimed)
	if packets+sessions+caches == 0 {
		return nil
	}
	return func() {
		a.packets.repay(packets)
		a.sessions.repay(sessions)
		a.caches.repay(caches)
	}
}
