//go:build !portable

package shm

import (
	"math"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const futexWait, futexWake = 0, 1

// sleep returns when word is woken or is not value, after limit unless that is 0, or for no reason.
func sleep(word *atomic.Uint32, value uint32, limit time.Duration) {
	var timeout *unix.Timespec
	if limit > 0 {
		timeout = new(unix.NsecToTimespec(int64(limit)))
	}
	_, _, _ = unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(word)), futexWait, uintptr(value), uintptr(unsafe.Pointer(timeout)), 0, 0)
}

// The calls below never block, and are raw: any other would wake the runtime's monitor thread, which then
// ticks every 20 µs for a while, and takes more time than rings save.

// wake changes word, and wakes all who sleep on it.
func wake(word *atomic.Uint32) {
	word.Add(1)
	_, _, _ = unix.RawSyscall(unix.SYS_FUTEX, uintptr(unsafe.Pointer(word)), futexWake, math.MaxInt32)
}

// raise signals an eventfd.
func raise(fd int) {
	one := uint64(1)
	_, _, _ = unix.RawSyscall(unix.SYS_WRITE, uintptr(fd), uintptr(unsafe.Pointer(&one)), unsafe.Sizeof(one))
}

// drain clears an eventfd, and returns how often it had been signalled.
func drain(fd int) int {
	var count uint64
	_, _, _ = unix.RawSyscall(unix.SYS_READ, uintptr(fd), uintptr(unsafe.Pointer(&count)), unsafe.Sizeof(count))
	return int(count)
}
