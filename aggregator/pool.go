package aggregator

import (
	"slices"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/braid-collectives/braid/wire"
)

const chunkBytes = 256 << 10

// Slot sizes: small operations, blocks at an MTU of 1500 (plain, int8 and int4), any other datagram, and frames.
var slotSizes = [...]int{128, 1408, 2560, 5120, (wire.MaxDatagram + 63) &^ 63, 32 << 10, 64 << 10, 128 << 10, chunkBytes}

// A chunk is mapped from the OS directly, so that it counts once against the cap and goes back the moment
// it is unmapped. It is cut into slots of one size.
type chunk struct {
	memory []byte
	class  int
	free   []int32 // offsets
	used   bool    // since the last sweep
}

func (c *chunk) empty() bool { return len(c.free)*slotSizes[c.class] == len(c.memory) }

// slot is the memory of one sum. The zero value is no slot.
type slot struct {
	chunk  *chunk
	offset int32
}

func (s slot) bytes(n int) []byte { return s.chunk.memory[s.offset:][:n] }

func (s slot) size() int { return slotSizes[s.chunk.class] }

func classOf(n int) int {
	return slices.IndexFunc(slotSizes[:], func(size int) bool { return n <= size })
}

// pool hands out slots from at most limit bytes.
type pool struct {
	limit, mapped, peak int64
	all                 *atomic.Int64            // mapped, here and in the pools that share the limit
	others              *atomic.Int64            // what else counts against it
	open                [len(slotSizes)][]*chunk // exactly the chunks with a free slot
}

// take returns a slot of at least n bytes, or none.
func (p *pool) take(n int) (s slot, ok bool) {
	class := classOf(n)
	if class < 0 || len(p.open[class]) == 0 && !p.grow(class) {
		return slot{}, false
	}
	open := p.open[class]
	c := open[len(open)-1]
	s, c.free = slot{c, c.free[len(c.free)-1]}, c.free[:len(c.free)-1]
	c.used = true
	if len(c.free) == 0 {
		p.open[class] = open[:len(open)-1]
	}
	return s, true
}

func (p *pool) give(s slot) {
	c := s.chunk
	if len(c.free) == 0 {
		p.open[c.class] = append(p.open[c.class], c)
	}
	c.free = append(c.free, s.offset)
}

// room is the part of the limit that is left for slots.
func (p *pool) room() int64 { return p.limit - p.others.Load() }

func (p *pool) grow(class int) bool {
	size := slotSizes[class]
	if p.room()-p.all.Load() < int64(size) {
		p.unmap((*chunk).empty) // of other classes
	}
	before := p.all.Load()
	slots := int(min(chunkBytes, p.room()-before)) / size
	if slots <= 0 || !p.all.CompareAndSwap(before, before+int64(slots*size)) {
		return false
	}
	memory, err := unix.Mmap(-1, 0, slots*size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		p.all.Add(-int64(slots * size))
		return false // a switch may always decline
	}
	c := &chunk{memory: memory, class: class, free: make([]int32, slots)}
	for i := range c.free {
		c.free[i] = int32((slots - 1 - i) * size)
	}
	p.open[class] = append(p.open[class], c)
	p.mapped += int64(len(memory))
	p.peak = max(p.peak, p.all.Load())
	return true
}

// sweep unmaps the chunks that nobody has needed since the last sweep.
func (p *pool) sweep() {
	p.unmap(func(c *chunk) bool {
		idle := !c.used && c.empty()
		c.used = false
		return idle
	})
}

func (p *pool) unmap(unwanted func(*chunk) bool) {
	for class := range p.open {
		p.open[class] = slices.DeleteFunc(p.open[class], func(c *chunk) bool {
			if !unwanted(c) || unix.Munmap(c.memory) != nil {
				return false
			}
			p.mapped -= int64(len(c.memory))
			p.all.Add(-int64(len(c.memory)))
			return true
		})
	}
}
