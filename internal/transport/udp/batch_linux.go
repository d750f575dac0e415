//go:build !portable

package udp

import (
	"encoding/binary"
	"net/netip"
	"unsafe"

	"golang.org/x/sys/unix"
)

const maxMessages = 64

// mmsghdr is the kernel's; x/sys/unix has no sendmmsg or recvmmsg.
type mmsghdr struct {
	unix.Msghdr
	length uint32
}

// A batch is the arguments of one sendmmsg or recvmmsg.
type batch struct {
	headers [maxMessages]mmsghdr
	slots   [maxMessages]struct {
		control [12]uint64 // room for a segment size, a packet info and a traffic class, aligned
		iovec   unix.Iovec
		name    unix.RawSockaddrInet6 // or the shorter one of IPv4
	}
	n int
}

// set points message i at its data, with room for any address and control messages.
func (b *batch) set(i int, data []byte) {
	s, h := &b.slots[i], &b.headers[i]
	s.iovec.Base = &data[0]
	s.iovec.SetLen(len(data))
	h.Name, h.Namelen = (*byte)(unsafe.Pointer(&s.name)), unix.SizeofSockaddrInet6
	h.Iov = &s.iovec
	h.Control = (*byte)(unsafe.Pointer(&s.control))
	h.SetIovlen(1)
	h.SetControllen(len(b.control(i)))
}

func (b *batch) control(i int) []byte {
	c := &b.slots[i].control
	return unsafe.Slice((*byte)(unsafe.Pointer(c)), unsafe.Sizeof(*c))
}

// call is raw because the socket never blocks, and telling the scheduler would wake its monitor thread.
func (b *batch) call(trap uintptr, fd int) (int, unix.Errno) {
	for {
		n, _, errno := unix.RawSyscall6(trap, uintptr(fd), uintptr(unsafe.Pointer(&b.headers)), uintptr(b.n), 0, 0, 0)
		if errno != unix.EINTR {
			return int(n), errno
		}
	}
}

func portOf(name *unix.RawSockaddrInet6) []byte { return (*[2]byte)(unsafe.Pointer(&name.Port))[:] }

func (b *batch) address(i int) netip.AddrPort {
	name := &b.slots[i].name
	addr := netip.AddrFrom16(name.Addr).Unmap()
	if name.Family == unix.AF_INET {
		addr = netip.AddrFrom4((*unix.RawSockaddrInet4)(unsafe.Pointer(name)).Addr)
	}
	return netip.AddrPortFrom(addr, binary.BigEndian.Uint16(portOf(name)))
}

// setAddress writes an IPv6 address as such even for an IPv4 socket, which then refuses that one message.
func (b *batch) setAddress(i int, to netip.AddrPort, inet6 bool) {
	name := &b.slots[i].name
	if inet6 || !to.Addr().Is4() {
		*name = unix.RawSockaddrInet6{Family: unix.AF_INET6, Addr: to.Addr().As16()}
	} else {
		*(*unix.RawSockaddrInet4)(unsafe.Pointer(name)) = unix.RawSockaddrInet4{Family: unix.AF_INET, Addr: to.Addr().As4()}
	}
	binary.BigEndian.PutUint16(portOf(name), to.Port())
}
