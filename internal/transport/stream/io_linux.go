//go:build !portable

package stream

import (
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// These calls are raw because the socket never blocks, and telling the scheduler would wake its monitor thread.

func receive(fd int, first, second []byte) (int, unix.Errno) {
	return message(unix.SYS_RECVMSG, fd, [][]byte{first, second}, 0)
}

func transmit(fd int, parts [][]byte) (int, unix.Errno) {
	return message(unix.SYS_SENDMSG, fd, parts, unix.MSG_NOSIGNAL)
}

func message(call uintptr, fd int, parts [][]byte, flags uintptr) (int, unix.Errno) {
	var vector [maxParts]unix.Iovec
	for i, part := range parts {
		vector[i].Base = unsafe.SliceData(part)
		vector[i].SetLen(len(part))
	}
	m := unix.Msghdr{Iov: &vector[0]}
	m.SetIovlen(len(parts))
	n, _, errno := unix.RawSyscall(call, uintptr(fd), uintptr(unsafe.Pointer(&m)), flags)
	return int(n), errno
}

// threadTime is the processor time that the calling thread has had.
func threadTime() time.Duration {
	var t unix.Timespec
	// Where this is refused, no core ever seems busy.
	_, _, _ = unix.RawSyscall(unix.SYS_CLOCK_GETTIME, unix.CLOCK_THREAD_CPUTIME_ID, uintptr(unsafe.Pointer(&t)), 0)
	return time.Duration(t.Nano())
}
