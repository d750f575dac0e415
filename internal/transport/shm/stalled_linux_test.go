//go:build !portable

package shm

import (
	"bytes"
	"runtime"
	"runtime/debug"
	"sync"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/braid-collectives/braid/internal/testing/need"
	"github.com/braid-collectives/braid/wire"
)

// A trap is memory that stops whoever first touches it, inside a system call too, as a dead file server's would.
type trap struct {
	memory  []byte
	fd      int
	release func()
}

func newTrap(t *testing.T, size int) *trap {
	const api, modeMissing, ioctlAPI, ioctlRegister = 0xaa, 1, 0xc018aa3f, 0xc020aa00
	fd, _, errno := unix.Syscall(unix.SYS_USERFAULTFD, unix.O_CLOEXEC|unix.O_NONBLOCK, 0, 0)
	if errno != 0 {
		need.Lacking(t, "this needs userfaultfd: "+errno.Error())
	}
	memory, err := unix.Mmap(none, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	require.NoError(t, err)
	p := &trap{memory: memory, fd: int(fd), release: sync.OnceFunc(func() { closeAll(int(fd)) })}
	t.Cleanup(func() { unmapMemory(memory) })

	ioctl := func(request uintptr, argument [4]uint64) {
		_, _, errno := unix.Syscall(unix.SYS_IOCTL, fd, request, uintptr(unsafe.Pointer(&argument)))
		require.Zero(t, errno)
	}
	ioctl(ioctlAPI, [4]uint64{api})
	ioctl(ioctlRegister, [4]uint64{uint64(address(memory)), uint64(size), modeMissing})
	return p
}

func (p *trap) sprung() bool {
	n, _ := unix.Poll([]unix.PollFd{{Fd: int32(p.fd), Events: unix.POLLIN}}, 0)
	return n > 0
}

func TestStalledReceiverNeitherHoldsUpItsSenderNorSeesItsLaterValues(t *testing.T) {
	// The stalled goroutine keeps its processor, and a collection would wait for it.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(4))
	defer debug.SetGCPercent(debug.SetGCPercent(-1))

	const size, during, after = 1 << 20, 1, 2
	g, sig := newGroup(t, 2), signature(wire.Broadcast, wire.Uint8, size, 0)
	src, dst := bytes.Repeat([]byte{during}, size), newTrap(t, size)
	defer dst.release()
	sent, received := make(chan error, 1), make(chan error, 1)
	go func() { sent <- g.ranks[0].Run(Call{Signature: sig, Dst: src, Src: src}) }()
	go func() { received <- g.ranks[1].Run(Call{Signature: sig, Dst: dst.memory, Src: dst.memory}) }()
	require.Eventually(t, dst.sprung, patience, tick)

	g.ranks[0].Interrupt()
	require.ErrorIs(t, <-sent, errInterrupted)
	copy(src, bytes.Repeat([]byte{after}, size))

	dst.release()
	g.ranks[1].Interrupt()
	require.ErrorIs(t, <-received, errInterrupted)
	require.Zero(t, bytes.Count(dst.memory, []byte{after}), "bytes read from a buffer whose call had returned")
}
