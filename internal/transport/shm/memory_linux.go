//go:build !portable

package shm

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

const none = -1 // as a descriptor

// createMemory returns the descriptor of zeroed memory. All its pages are allocated and its size is sealed,
// so a shortage is an error here and never SIGBUS later.
func createMemory(size int) (int, error) {
	fd, err := unix.MemfdCreate("braid", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return none, fmt.Errorf("memfd_create: %w", err)
	}
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Fallocate(fd, 0, 0, int64(size))
	}
	if err == nil {
		err = unix.Fchmod(fd, 0o600)
	}
	if err == nil {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK|unix.F_SEAL_GROW|unix.F_SEAL_SEAL)
	}
	if err != nil {
		closeAll(fd)
		return none, fmt.Errorf("allocate %d bytes of shared memory: %w", size, err)
	}
	return fd, nil
}

// mapMemory maps all of a descriptor's memory, if its size fits. A forked child does not inherit the mapping.
func mapMemory(fd int, fits func(size int) bool) ([]byte, error) {
	var info unix.Stat_t
	if err := unix.Fstat(fd, &info); err != nil {
		return nil, err
	}
	if !fits(int(info.Size)) {
		return nil, fmt.Errorf("the shared memory has the wrong size, %d bytes", info.Size)
	}
	memory, err := unix.Mmap(fd, 0, int(info.Size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_POPULATE)
	if err != nil {
		return nil, fmt.Errorf("map %d bytes of shared memory: %w", info.Size, err)
	}
	_ = unix.Madvise(memory, unix.MADV_DONTFORK) // otherwise the child only keeps it alive for longer
	return memory, nil
}

func exactly(want int) func(int) bool { return func(size int) bool { return size == want } }

func unmapMemory(memory []byte) { _ = unix.Munmap(memory) }

func closeAll(fds ...int) {
	for _, fd := range fds {
		if fd != none {
			_ = unix.Close(fd)
		}
	}
}
