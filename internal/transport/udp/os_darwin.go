package udp

import "golang.org/x/sys/unix"

const (
	closeOnExec    = 0 // there is no such flag
	localInPktinfo = 8 // ipi_addr
)

// forbidFragments does its best: older releases lack the options, and a fragment only costs speed.
func forbidFragments(fd int, inet6 bool) {
	_ = unix.SetsockoptInt(fd, unix.IPPROTO_IP, unix.IP_DONTFRAG, 1)
	if inet6 {
		_ = unix.SetsockoptInt(fd, unix.IPPROTO_IPV6, unix.IPV6_DONTFRAG, 1)
	}
}
