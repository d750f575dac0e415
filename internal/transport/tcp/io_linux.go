//go:build !portable

package tcp

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// These calls are raw because the socket never blocks, and telling the scheduler would wake its monitor thread.

func receive(fd int, b []byte) (int, unix.Errno) {
	n, _, errno := unix.RawSyscall(unix.SYS_READ, uintptr(fd), uintptr(unsafe.Pointer(&b[0])), uintptr(len(b)))
	return int(n), errno
}

func transmit(fd int, parts [][]byte) (int, unix.Errno) {
	var vector [maxParts]unix.Iovec
	for i, part := range parts {
		vector[i].Base = &part[0]
		vector[i].SetLen(len(part))
	}
	m := unix.Msghdr{Iov: &vector[0]}
	m.SetIovlen(len(parts))
	n, _, errno := unix.RawSyscall(unix.SYS_SENDMSG, uintptr(fd), uintptr(unsafe.Pointer(&m)), unix.MSG_NOSIGNAL)
	return int(n), errno
}
