// Package budget keeps all that a switch holds for its traffic within its memory limit, and shares that out when it is short.
package budget

import (
	"sync/atomic"
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
)

// What a shard may keep on the heap whatever the limit. These, the program (24 MiB) and its history (2) make the floor in docs/datapath.md.
const (
	packetFloor  = 8 << 20
	sessionFloor = 3 << 20
	cacheFloor   = 1 << 20
)

const (
	// HeapSlack is the garbage that a process may hold, in percent of its live heap, for the limit to bound it.
	HeapSlack = 25
	// grantBytes of heap take grantCost of the limit, which leaves room for that and for the allocator's own.
	grantBytes, grantCost = 192 << 10, 256 << 10
	settleEvery           = 5 * time.Second
)

// A Budget counts the bytes that all shards of a switch have taken. It changes only by whole grants
// and chunks of slots.
type Budget struct {
	Slots, Heap               atomic.Int64
	packets, sessions, caches atomic.Int64 // heap, by its use
}

// An Allowance is the heap that one shard may fill for one use: its floor, and what the budget has granted it.
type Allowance struct {
	budget *Budget
	limit  int64
	use    *atomic.Int64 // the budget's count for this use
	most   int64         // that it may reach

	floor, grants int64
	peak          int64 // the most that was asked for since it last settled
	claimed       int64
}

// Size is what may be filled without a further grant.
func (a *Allowance) Size() int64 { return a.floor + a.grants*grantBytes }

// Claimed is the sum of its Claims.
func (a *Allowance) Claimed() int64 { return a.claimed }

// covers reports whether the allowance holds so many bytes, and takes grants as far as they help.
func (a *Allowance) covers(bytes int64) bool {
	a.peak = max(a.peak, bytes)
	for bytes > a.Size() {
		if !a.grow() {
			return false
		}
	}
	return true
}

func (a *Allowance) grow() bool {
	b := a.budget
	heap := b.Heap.Load()
	if a.use.Load()+grantCost > a.most || heap+b.Slots.Load()+grantCost > a.limit {
		return false
	}
	if b.Heap.CompareAndSwap(heap, heap+grantCost) {
		a.use.Add(grantCost)
		a.grants++
	}
	return true
}

// A Claim is one holder's part of an Allowance. It starts empty.
type Claim struct {
	Of    *Allowance
	bytes int64
}

// Resize changes the Claim, unless there is no room for the increase.
func (c *Claim) Resize(bytes int) bool {
	more := int64(bytes) - c.bytes
	if more > 0 && !c.Of.covers(c.Of.claimed+more) {
		return false
	}
	c.Of.claimed += more
	c.bytes += more
	return true
}

// settle gives up the grants that it has not needed since it last settled, if that is half of them or more.
// They count against the budget until they are passed to repay.
func (a *Allowance) settle(inUse int64) (unneeded int64) {
	needed := max(0, max(a.peak, inUse)-a.floor+grantBytes-1) / grantBytes
	if 2*needed <= a.grants {
		unneeded = a.grants - needed
	}
	a.grants -= unneeded
	a.peak = 0
	return unneeded
}

// repay may be called from any goroutine.
func (a *Allowance) repay(grants int64) {
	a.use.Add(-grants * grantCost)
	a.budget.Heap.Add(-grants * grantCost)
}

// Allowances are one shard's. No use may take all of the limit from the slots, or from the other two.
type Allowances struct {
	Packets  Allowance // that wait or are in flight, and the spare ones
	Sessions Allowance // jobs, members, records and connections: what does not fit is refused
	Caches   Allowance // plans, reports and tracked blocks: what does not fit is done without
	settleAt packet.Time
}

// NewAllowances returns those of a further shard of the switch that has the Budget.
func NewAllowances(b *Budget, limit int64) *Allowances {
	return &Allowances{
		Packets:  Allowance{budget: b, limit: limit, use: &b.packets, most: limit / 2, floor: packetFloor},
		Sessions: Allowance{budget: b, limit: limit, use: &b.sessions, most: limit / 2, floor: sessionFloor},
		Caches:   Allowance{budget: b, limit: limit, use: &b.caches, most: limit / 4, floor: cacheFloor},
	}
}

// Deadline is when Settle is next wanted.
func (a *Allowances) Deadline() packet.Time {
	if a.Packets.grants+a.Sessions.grants+a.Caches.grants == 0 {
		return packet.Never
	}
	return a.settleAt
}

// Settle returns a function that repays the grants which have not been needed for a while, or nil if there are none.
func (a *Allowances) Settle(now packet.Time, packetBytes int64) (repay func()) {
	if now < a.settleAt {
		return nil
	}
	a.settleAt = now + settleEvery
	packets, sessions, caches := a.Packets.settle(packetBytes), a.Sessions.settle(a.Sessions.claimed), a.Caches.settle(a.Caches.claimed)
	if packets+sessions+caches == 0 {
		return nil
	}
	return func() {
		a.Packets.repay(packets)
		a.Sessions.repay(sessions)
		a.Caches.repay(caches)
	}
}
