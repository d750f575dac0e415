//go:build !portable

package local

import (
	"fmt"
	"net"
	"os"

	"golang.org/x/sys/unix"
)

// address is abstract: such a socket is no file, and so cannot be left behind.
func address(job string) *net.UnixAddr {
	return &net.UnixAddr{Net: "unix", Name: fmt.Sprintf("@braid/%d/%s", os.Geteuid(), hashed(job))}
}

func listen(job string) (*net.UnixListener, error) { return net.ListenUnix("unix", address(job)) }

func dial(job string) (*net.UnixConn, error) { return net.DialUnix("unix", nil, address(job)) }

// SameUser reports whether the process at the other end belongs to this one's user.
func SameUser(c *net.UnixConn) (same bool) {
	raw, err := c.SyscallConn()
	return err == nil && raw.Control(func(fd uintptr) {
		peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
		same = err == nil && int(peer.Uid) == os.Geteuid()
	}) == nil && same
}
