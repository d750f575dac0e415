package fanout

import (
	"encoding/binary"
	"net/netip"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/switchd/internal/routing"
)

const (
	maxCopies  = 64
	ecnCapable = 2
)

// An order tells the program how to send one copy. The program runs within its sender's system call, so the
// two never use an order at once.
type order struct {
	head     [4]byte  // the IP header's start: 2 bytes of it for IPv4
	tuple    [36]byte // source and destination address, then ports, as in the packet
	priority uint32
	device   uint32
	hop      nextHop
	last     uint32 // not 0 in the final order of a run
	sent     uint32 // set by the program
	_        [52]byte
}

// nextHop is the kernel's struct bpf_redir_neigh.
type nextHop struct {
	family uint32
	addr   [16]byte
}

func hopAt(addr netip.Addr) nextHop {
	h := nextHop{family: uint32(routing.Family(addr))}
	appendAddr(h.addr[:0], addr)
	return h
}

// newOrder gives a copy the headers and the priority that package udp's socket would. IPv6's flow label is 0.
func newOrder(from netip.AddrPort, to packet.Path) (o order) {
	class := to.Class.TrafficClass() | ecnCapable
	if to.Remote.Addr().Is4() {
		o.head = [4]byte{0x45, class}
		o.priority = [4]uint32{0, 2, 6, 4}[class>>3&3] // the kernel's ip_tos2prio
	} else {
		o.head = [4]byte{0x60 | class>>4, class << 4}
	}
	ports := appendAddr(appendAddr(o.tuple[:0], from.Addr()), to.Remote.Addr())
	binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint16(ports, from.Port()), to.Remote.Port())
	return o
}

func appendAddr(b []byte, addr netip.Addr) []byte {
	all := addr.As16()
	return append(b, all[16-addr.BitLen()/8:]...)
}
