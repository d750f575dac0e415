//go:build !portable

package shm

import (
	"sync/atomic"

	"github.com/braid-collectives/braid/wire"
)

// MaxRanks is the largest group that an Engine serves.
const MaxRanks = 256

// slotBytes is small enough for a chunk to stay in the second-level cache on its way through a slot.
const slotBytes = 256 << 10

// A segment is the memory of one epoch: a bell, a member for each rank, two slots for each, and a pair's trays.
type segment struct {
	memory  []byte
	bell    *bell
	members []*member
	slots   [2][]slot // by a step's parity, and rank
	briefs  [2][]slot // the same, with each header's brief for data
	trays   [2][]byte // by the rank that fills it next
}

// A bell wakes the ranks that sleep until a step is complete.
type bell struct {
	rung     atomic.Uint32 // the futex
	sleepers atomic.Int32
}

// A member is written by its rank as it attaches, and read by the others once all have. Only core changes later.
type member struct {
	core    atomic.Int32 // where it last waited, or noCore
	kernels [16]byte     // their name
	process uint64
}

// A slot is what one rank shows the others in one step. In a reduction they answer in it, each in its own lane.
type slot struct {
	*header
	data []byte
}

// briefBytes is what fits beside a header, and so reaches another core together with it.
const briefBytes = 96

type header struct {
	step      atomic.Uint32  // written last
	signature wire.Signature // only in a call's first step
	brief     [briefBytes]byte
}

// slotSize gives every rank a part of each slot that is a whole number of cache lines.
func slotSize(ranks int) int { return roundUp(slotBytes, ranks*cacheLine) }

func traySize(ranks int) int {
	if ranks == 2 {
		return wholeLimit
	}
	return 0
}

const memberSize = cacheLine

func segmentSize(ranks int) int {
	return cacheLine + 2*traySize(ranks) + ranks*(memberSize+2*(cacheLine+slotSize(ranks)))
}

func newSegment(memory []byte, ranks int) segment {
	s, offset := segment{memory: memory, bell: at[bell](memory, 0)}, cacheLine
	take := func(size int) []byte {
		offset += size
		return memory[offset-size : offset : offset]
	}
	for range ranks {
		s.members = append(s.members, at[member](take(memberSize), 0))
		for parity := range s.slots {
			h := at[header](take(cacheLine), 0)
			s.slots[parity] = append(s.slots[parity], slot{h, take(slotSize(ranks))})
			s.briefs[parity] = append(s.briefs[parity], slot{h, h.brief[:]})
		}
	}
	s.trays = [2][]byte{take(traySize(ranks)), take(traySize(ranks))}
	return s
}
