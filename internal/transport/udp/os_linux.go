package udp

import "golang.org/x/sys/unix"

const (
	closeOnExec    = unix.SOCK_CLOEXEC
	localInPktinfo = 4 // ipi_spec_dst
)

// forbidFragments also ignores the kernel's idea of the path's MTU: ranks probe it themselves. A sandbox may
// allow only the first, or neither, and a fragment only costs speed.
func forbidFragments(fd int, inet6 bool) {
	set := func(level, option int) { // both families number the modes alike
		if unix.SetsockoptInt(fd, level, option, unix.IP_PMTUDISC_PROBE) != nil {
			_ = unix.SetsockoptInt(fd, level, option, unix.IP_PMTUDISC_DO)
		}
	}
	set(unix.IPPROTO_IP, unix.IP_MTU_DISCOVER)
	if inet6 {
		set(unix.IPPROTO_IPV6, unix.IPV6_MTU_DISCOVER)
	}
}
