package xdp

import (
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// ringLen is the length of every ring, and the number of frames that go round in each pair of them. So a
// ring always has room for a frame that we hold.
const ringLen = 2048

// A ring is a queue shared with the kernel. One side only produces, and the other only consumes.
type ring[T any] struct {
	producer, consumer, flags *atomic.Uint32
	entries                   *[ringLen]T
	memory                    []byte
}

func (r *ring[T]) mmap(fd int, page int64, at unix.XDPRingOffset) (err error) {
	size := int(at.Desc) + int(unsafe.Sizeof(*r.entries))
	if r.memory, err = unix.Mmap(fd, page, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_POPULATE); err != nil {
		return err
	}
	word := func(at uint64) *atomic.Uint32 { return (*atomic.Uint32)(unsafe.Pointer(&r.memory[at])) }
	r.producer, r.consumer, r.flags = word(at.Producer), word(at.Consumer), word(at.Flags)
	r.entries = (*[ringLen]T)(unsafe.Pointer(&r.memory[at.Desc]))
	return nil
}

// waiting is the number of entries that are produced and not yet consumed.
func (r *ring[T]) waiting() uint32 { return r.producer.Load() - r.consumer.Load() }

func (r *ring[T]) at(i uint32) *T { return &r.entries[i%ringLen] }

// asleep reports whether the kernel needs a system call to look at the ring again.
func (r *ring[T]) asleep() bool { return r.flags.Load()&unix.XDP_RING_NEED_WAKEUP != 0 }
