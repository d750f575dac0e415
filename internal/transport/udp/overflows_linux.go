//go:build !portable

package udp

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// Overflows counts the batches that the kernel has dropped at the socket, and wraps round. It is 0 where the kernel does not tell.
func (c *Conn) Overflows() uint32 {
	var info [unix.SK_MEMINFO_VARS]uint32
	length := uint32(unsafe.Sizeof(info))
	_, _, _ = unix.Syscall6(unix.SYS_GETSOCKOPT, uintptr(c.fd), unix.SOL_SOCKET, unix.SO_MEMINFO,
		uintptr(unsafe.Pointer(&info)), uintptr(unsafe.Pointer(&length)), 0)
	return info[unix.SK_MEMINFO_DROPS]
}
