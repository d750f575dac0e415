package testnet

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

// maxFrame holds the largest batch that the kernel hands over, with its headers.
const maxFrame = 1<<16 + 256

// With these a batch stays one frame, so a delay line costs a read and a write for each batch.
const (
	tcpOffloads = unix.TUN_F_CSUM | unix.TUN_F_TSO4 | unix.TUN_F_TSO6 | unix.TUN_F_TSO_ECN
	udpOffloads = unix.TUN_F_USO4 | unix.TUN_F_USO6 // since Linux 6.2
)

// openTap makes an Ethernet device in the node. It lasts until the descriptor is closed, which never blocks.
func (n *Node) openTap(name string) (fd int, err error) {
	err = n.Enter(func() (err error) {
		fd, err = unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
		return err
	})
	if err != nil {
		return 0, fmt.Errorf("%w: a long link needs /dev/net/tun: %w", errUnavailable, err)
	}
	if err := makeTap(fd, name); err != nil {
		return 0, errors.Join(fmt.Errorf("making %s in %s: %w", name, n.Name, err), unix.Close(fd))
	}
	return fd, nil
}

func makeTap(fd int, name string) error {
	request, err := unix.NewIfreq(name)
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_TAP | unix.IFF_NO_PI | unix.IFF_VNET_HDR)
	if err := unix.IoctlIfreq(fd, unix.TUNSETIFF, request); err != nil {
		return err
	}
	if unix.IoctlSetInt(fd, unix.TUNSETOFFLOAD, tcpOffloads|udpOffloads) == nil {
		return nil
	}
	return unix.IoctlSetInt(fd, unix.TUNSETOFFLOAD, tcpOffloads)
}
