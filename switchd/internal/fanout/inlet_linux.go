package fanout

import (
	"errors"
	"fmt"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/braid-collectives/braid/internal/proto/packet"
)

const sendBuffer = 8 << 20

// An inlet is a socket whose packets the program takes. It sends to itself, so that they go nowhere else if
// the program misses them. It is not connected, which would tie its packets to one queue of a device.
type inlet struct {
	fd      int
	self    unix.Sockaddr
	segment int
	sockets *ebpf.Map
	cookie  uint64
}

func openInlet(inet6 bool, sockets *ebpf.Map, firstOrder uint32) (*inlet, error) {
	in := &inlet{sockets: sockets, self: &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}}
	family, level, discover := unix.AF_INET, unix.IPPROTO_IP, unix.IP_MTU_DISCOVER
	if inet6 {
		in.self = &unix.SockaddrInet6{Addr: [16]byte{15: 1}}
		family, level, discover = unix.AF_INET6, unix.IPPROTO_IPV6, unix.IPV6_MTU_DISCOVER
	}
	var err error
	if in.fd, err = unix.Socket(family, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0); err != nil {
		return nil, err
	}
	err = errors.Join(
		unix.SetsockoptInt(in.fd, level, discover, unix.IP_PMTUDISC_PROBE),
		unix.SetsockoptInt(in.fd, unix.SOL_SOCKET, unix.SO_SNDBUF, sendBuffer),
		unix.SetsockoptInt(in.fd, unix.SOL_SOCKET, unix.SO_RCVBUF, 0),
		in.register(firstOrder))
	if err != nil {
		in.close()
		return nil, fmt.Errorf("socket on loopback: %w", err)
	}
	return in, nil
}

func (in *inlet) register(firstOrder uint32) (err error) {
	if err = unix.Bind(in.fd, in.self); err != nil {
		return err
	}
	if in.self, err = unix.Getsockname(in.fd); err != nil {
		return err
	}
	if in.cookie, err = unix.GetsockoptUint64(in.fd, unix.SOL_SOCKET, unix.SO_COOKIE); err != nil {
		return err
	}
	return in.sockets.Put(in.cookie, firstOrder)
}

func (in *inlet) send(r packet.Run) error {
	if r.Segment != in.segment {
		if err := unix.SetsockoptInt(in.fd, unix.IPPROTO_UDP, unix.UDP_SEGMENT, r.Segment); err != nil {
			return err
		}
		in.segment = r.Segment
	}
	return unix.Sendto(in.fd, r.Bytes, 0, in.self)
}

func (in *inlet) close() {
	if in != nil {
		_ = in.sockets.Delete(in.cookie)
		_ = unix.Close(in.fd)
	}
}
