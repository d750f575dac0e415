package xdp

import (
	"errors"
	"fmt"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	frameSpace = 4096 // a frame, and the kernel's headroom before it
	readBatch  = 256
	// releaseTime bounds the wait for a queue whose last socket the kernel is still taking down, as on a restart.
	releaseTime = 2 * time.Second
)

// A socket receives from one queue of an interface, and may send on it.
type socket struct {
	fd         int
	frames     []byte // ringLen to receive into, then as many to send from, if it sends
	fill, done ring[uint64]
	rx, tx     ring[unix.XDPDesc]
	free       []uint64 // the frames to send from that the kernel does not hold
	zeroCopy   bool
}

func openSocket(to unix.SockaddrXDP, sends bool) (*socket, error) {
	fd, err := unix.Socket(unix.AF_XDP, unix.SOCK_RAW|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("open an AF_XDP socket: %w", err)
	}
	s := &socket{fd: fd}
	if err = s.register(sends); err == nil {
		err = s.mapRings()
	}
	if err == nil {
		err = s.bind(to)
	}
	if err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *socket) register(sends bool) (err error) {
	for i := uint64(0); sends && i < ringLen; i++ {
		s.free = append(s.free, (ringLen+i)*frameSpace)
	}
	s.frames, err = unix.Mmap(-1, 0, (ringLen+len(s.free))*frameSpace, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return fmt.Errorf("map frames: %w", err)
	}
	area := unix.XDPUmemReg{Addr: uint64(uintptr(unsafe.Pointer(&s.frames[0]))), Len: uint64(len(s.frames)), Size: frameSpace}
	_, _, errno := unix.Syscall6(unix.SYS_SETSOCKOPT, uintptr(s.fd), unix.SOL_XDP, unix.XDP_UMEM_REG, uintptr(unsafe.Pointer(&area)), unsafe.Sizeof(area), 0)
	if errno == unix.ENOBUFS {
		return errMemlock
	} else if errno != 0 {
		return fmt.Errorf("register frames: %w", errno)
	}
	return nil
}

func (s *socket) mapRings() error {
	for _, option := range []int{unix.XDP_UMEM_FILL_RING, unix.XDP_UMEM_COMPLETION_RING, unix.XDP_RX_RING, unix.XDP_TX_RING} {
		if err := unix.SetsockoptInt(s.fd, unix.SOL_XDP, option, ringLen); err != nil {
			return fmt.Errorf("make a ring: %w", err)
		}
	}
	var at unix.XDPMmapOffsets
	size := uint32(unsafe.Sizeof(at))
	_, _, errno := unix.Syscall6(unix.SYS_GETSOCKOPT, uintptr(s.fd), unix.SOL_XDP, unix.XDP_MMAP_OFFSETS, uintptr(unsafe.Pointer(&at)), uintptr(unsafe.Pointer(&size)), 0)
	if errno != 0 {
		return fmt.Errorf("find the rings: %w", errno)
	}
	err := errors.Join(
		s.fill.mmap(s.fd, unix.XDP_UMEM_PGOFF_FILL_RING, at.Fr), s.done.mmap(s.fd, unix.XDP_UMEM_PGOFF_COMPLETION_RING, at.Cr),
		s.rx.mmap(s.fd, unix.XDP_PGOFF_RX_RING, at.Rx), s.tx.mmap(s.fd, unix.XDP_PGOFF_TX_RING, at.Tx))
	if err != nil {
		return fmt.Errorf("map the rings: %w", err)
	}
	return nil
}

// bind starts reception. Unless the flags choose, the kernel tries zero-copy and falls back to copying.
func (s *socket) bind(to unix.SockaddrXDP) error {
	for i := range s.fill.entries {
		s.fill.entries[i] = uint64(i) * frameSpace
	}
	s.fill.producer.Store(ringLen)
	to.Flags |= unix.XDP_USE_NEED_WAKEUP
	err := unix.Bind(s.fd, &to)
	for start := time.Now(); errors.Is(err, unix.EBUSY); err = unix.Bind(s.fd, &to) {
		if time.Since(start) > releaseTime {
			return fmt.Errorf("queue %d has another AF_XDP socket: stop the program that owns it", to.QueueID)
		}
		time.Sleep(10 * time.Millisecond)
	}
	if err != nil {
		return fmt.Errorf("bind to queue %d: %w", to.QueueID, err)
	}
	options, err := unix.GetsockoptInt(s.fd, unix.SOL_XDP, unix.XDP_OPTIONS)
	s.zeroCopy = options&unix.XDP_OPTIONS_ZEROCOPY != 0
	return err
}

// receive passes on one batch of frames, which handle must not keep.
func (s *socket) receive(handle func(frame []byte)) (more bool) {
	n := min(s.rx.waiting(), readBatch)
	if n > 0 {
		first, filled := s.rx.consumer.Load(), s.fill.producer.Load()
		for i := range n {
			d := s.rx.at(first + i)
			handle(s.frames[d.Addr:][:d.Len])
			*s.fill.at(filled + i) = d.Addr &^ (frameSpace - 1)
		}
		s.rx.consumer.Add(n)
		s.fill.producer.Add(n)
	}
	if s.fill.asleep() {
		_ = s.wake(unix.SYS_RECVFROM) // it fails only on a link that is down
	}
	return n == readBatch
}

// room reports whether n more frames can be sent.
func (s *socket) room(n int) bool {
	if len(s.free) < n {
		s.flush()
	}
	return len(s.free) >= n
}

// send queues the frame that write makes. The caller has seen that there is room.
func (s *socket) send(write func(space []byte) (n int)) {
	at := s.free[len(s.free)-1]
	s.free = s.free[:len(s.free)-1]
	*s.tx.at(s.tx.producer.Load()) = unix.XDPDesc{Addr: at, Len: uint32(write(s.frames[at:][:frameSpace]))}
	s.tx.producer.Add(1)
}

// flush has the kernel send what is queued, and reports whether it will take more if asked again later.
// When it copies, it takes only a few frames in each call.
func (s *socket) flush() (again bool) {
	for left := s.tx.waiting(); left > 0 && s.tx.asleep(); {
		errno := s.wake(unix.SYS_SENDTO)
		before := left
		if left = s.tx.waiting(); left == before {
			again = errno != unix.ENETDOWN && errno != unix.ENXIO
			break
		}
	}
	first, n := s.done.consumer.Load(), s.done.waiting()
	if n > 0 {
		for i := range n {
			s.free = append(s.free, *s.done.at(first + i))
		}
		s.done.consumer.Add(n)
	}
	return again || s.zeroCopy && s.tx.waiting() > 0 && !s.tx.asleep() // the driver may yet sleep with frames left
}

// wake is raw because it never blocks, and telling the scheduler would wake its monitor thread.
func (s *socket) wake(trap uintptr) unix.Errno {
	_, _, errno := unix.RawSyscall6(trap, uintptr(s.fd), 0, 0, unix.MSG_DONTWAIT, 0, 0)
	return errno
}

func (s *socket) close() {
	for _, memory := range [][]byte{s.fill.memory, s.done.memory, s.rx.memory, s.tx.memory, s.frames} {
		_ = unix.Munmap(memory) // it refuses one that was never mapped
	}
	_ = unix.Close(s.fd)
}
