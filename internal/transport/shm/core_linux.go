//go:build !portable

package shm

import (
	"runtime"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Moves take at most one part in moveShare of a rank's time, after a first moveBurst/moveShare. That bounds the loss
// where the scheduler has its reasons, and moves the rank back.
const (
	moveShare = 20
	moveBurst = 40 * time.Millisecond
	leastMove = 20 * time.Microsecond // what an attempt counts as
	fairFor   = time.Second           // an affinity may be widened
)

const noCore = -1

// A placement knows on which core each rank last waited, and moves this one off a core that has more than its share.
//
// The scheduler often wakes a rank on the core of the one that woke it, and is slow to part two that never sleep.
// Each step then costs a context switch, and their work does not overlap.
type placement struct {
	ranks []*member
	rank  int

	fair      int // ranks to a core, if they were spread evenly
	fairUntil time.Duration
	moveAt    time.Duration // the earliest for another move
}

func (p *placement) coreOf(rank int) int { return int(p.ranks[rank].core.Load()) }

// publish only writes a change, so that the others read it from their own caches.
func (p *placement) publish(core int) {
	if p.coreOf(p.rank) != core {
		p.ranks[p.rank].core.Store(int32(core))
	}
}

// together reports whether another rank was last seen on this one's core.
func (p *placement) together(rank int) bool {
	return rank != p.rank && p.coreOf(rank) == p.coreOf(p.rank) && p.coreOf(rank) != noCore
}

// locate publishes this rank's core, and returns how many other ranks are on it.
func (p *placement) locate() (others int) {
	p.publish(currentCore())
	for r := range p.ranks {
		if p.together(r) {
			others++
		}
	}
	return others
}

// spread moves the calling thread to an emptier core, if it may use one. Its affinity is the same afterwards.
func (p *placement) spread(now time.Duration, others int) {
	if others < p.fair && now < p.fairUntil || now < p.moveAt {
		return
	}
	runtime.LockOSThread() // also keeps the runtime from making new threads of this one, with its affinity
	defer runtime.UnlockOSThread()
	var allowed unix.CPUSet
	if unix.SchedGetaffinity(0, &allowed) != nil {
		p.fair, p.fairUntil = len(p.ranks), now+fairFor
		return
	}
	p.fair, p.fairUntil = ceil(len(p.ranks), allowed.Count()), now+fairFor
	if core := p.emptier(&allowed); core != noCore {
		p.publish(core) // first, or the rank that gets this core would follow
		visit(core, &allowed)
		p.publish(currentCore())
	}
	p.moveAt = max(p.moveAt, now-moveBurst) + moveShare*max(clock()-now, leastMove)
}

// emptier returns the allowed core with the fewest ranks, if this one would have less company there. Among equals it
// is the next by number, which is the likeliest to share a cache.
func (p *placement) emptier(allowed *unix.CPUSet) int {
	var counts [8 * unsafe.Sizeof(*allowed)]int16
	for r := range p.ranks {
		if core := p.coreOf(r); core >= 0 && core < len(counts) {
			counts[core]++
		}
	}
	own := p.coreOf(p.rank)
	if own < 0 || own >= len(counts) {
		return noCore
	}
	best, fewest := noCore, counts[own]-1
	for i := range counts {
		if core := (own + i) % len(counts); counts[core] < fewest && allowed.IsSet(core) {
			best, fewest = core, counts[core]
		}
	}
	return best
}

// visit takes a locked thread to a core, and gives it its affinity back.
func visit(core int, allowed *unix.CPUSet) {
	var set unix.CPUSet
	set.Set(core)
	if unix.SchedSetaffinity(0, &set) != nil {
		return
	}
	// The kernel remembers what a thread asked for. One that had its whole cpuset must still follow if that grows.
	set.Fill()
	if unix.SchedSetaffinity(0, &set) != nil || unix.SchedGetaffinity(0, &set) != nil || set != *allowed {
		_ = unix.SchedSetaffinity(0, allowed) // it fails only if the cpuset has lost all of those
	}
}

func currentCore() int {
	var core uint32
	if _, _, errno := unix.RawSyscall(unix.SYS_GETCPU, uintptr(unsafe.Pointer(&core)), 0, 0); errno != 0 {
		return noCore
	}
	return int(core)
}
