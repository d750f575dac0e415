package xdp

import (
	"encoding/binary"
	"math/bits"
	"net/netip"

	"golang.org/x/sys/unix"
)

// Frames are parsed and built by hand, in place: gopacket would copy each into a buffer of its own to build it.

const (
	ethernetLen, ipv4Len, ipv6Len, udpLen = 14, 20, 40, 8

	// maxMTU is the longest IP packet that is carried. Common drivers keep so much in one buffer.
	maxMTU = 3000

	plainIPv4    = 0x45   // version and header length, with no options
	fragmentBits = 0x3fff // more fragments, and the offset
	dontFragment = 0x4000
	hopLimit     = 64

	ecnCapable, ecnMarked = 2, 3
)

var be = binary.BigEndian

type linkAddr [6]byte

// An envelope is what IP and UDP say of a datagram. Its addresses are of one family.
type envelope struct {
	from, to netip.AddrPort
	class    uint8 // DSCP and ECN
}

// parse opens an Ethernet frame, which may be padded. It leaves UDP's checksum unchecked: Braid's own covers
// the datagram, and over a virtual link nobody has computed it.
func parse(frame []byte) (e envelope, datagram []byte, ok bool) {
	if len(frame) < ethernetLen {
		return envelope{}, nil, false
	}
	var from, to netip.Addr
	var udp []byte
	ip := frame[ethernetLen:]
	switch be.Uint16(frame[12:]) {
	case unix.ETH_P_IP:
		from, to, e.class, udp = parseIPv4(ip)
	case unix.ETH_P_IPV6:
		from, to, e.class, udp = parseIPv6(ip)
	}
	if len(udp) < udpLen || int(be.Uint16(udp[4:])) != len(udp) || !onWire(from) || !onWire(to) {
		return envelope{}, nil, false
	}
	e.from, e.to = netip.AddrPortFrom(from, be.Uint16(udp)), netip.AddrPortFrom(to, be.Uint16(udp[2:]))
	return e, udp[udpLen:], true
}

func parseIPv4(ip []byte) (from, to netip.Addr, class uint8, udp []byte) {
	if len(ip) < ipv4Len || ip[0] != plainIPv4 || ip[9] != unix.IPPROTO_UDP || be.Uint16(ip[6:])&fragmentBits != 0 {
		return from, to, 0, nil
	}
	end := int(be.Uint16(ip[2:]))
	if end < ipv4Len || end > len(ip) || checksum(0, ip[:ipv4Len]) != 0 {
		return from, to, 0, nil
	}
	return netip.AddrFrom4([4]byte(ip[12:])), netip.AddrFrom4([4]byte(ip[16:])), ip[1], ip[ipv4Len:end]
}

func parseIPv6(ip []byte) (from, to netip.Addr, class uint8, udp []byte) {
	if len(ip) < ipv6Len || ip[0]>>4 != 6 || ip[6] != unix.IPPROTO_UDP {
		return from, to, 0, nil
	}
	end := ipv6Len + int(be.Uint16(ip[4:]))
	if end > len(ip) {
		return from, to, 0, nil
	}
	return netip.AddrFrom16([16]byte(ip[8:])), netip.AddrFrom16([16]byte(ip[24:])), uint8(be.Uint16(ip) >> 4), ip[ipv6Len:end]
}

// onWire reports whether Braid may use an address between machines. The kernel's check for such as a
// loopback source is among what XDP skips.
func onWire(a netip.Addr) bool {
	return !a.Is4In6() && (a.IsGlobalUnicast() || a.Is4() && a.IsLinkLocalUnicast())
}

// headersLen is the length of the IP and UDP headers of a datagram for an address.
func headersLen(to netip.Addr) int {
	if to.Is4() {
		return ipv4Len + udpLen
	}
	return ipv6Len + udpLen
}

// build writes a frame into space, which is long enough, and returns its length.
func build(space []byte, from, to linkAddr, e envelope, datagram []byte) int {
	frame := space[:ethernetLen+headersLen(e.to.Addr())+len(datagram)]
	*(*linkAddr)(frame), *(*linkAddr)(frame[6:]) = to, from
	ip, udp := frame[ethernetLen:], frame[len(frame)-len(datagram)-udpLen:]
	var addresses []byte
	if e.to.Addr().Is4() {
		be.PutUint16(frame[12:], unix.ETH_P_IP)
		addresses = buildIPv4(ip, e)
	} else {
		be.PutUint16(frame[12:], unix.ETH_P_IPV6)
		addresses = buildIPv6(ip, e)
	}
	be.PutUint16(udp, e.from.Port())
	be.PutUint16(udp[2:], e.to.Port())
	be.PutUint16(udp[4:], uint16(len(udp)))
	be.PutUint16(udp[6:], 0)
	copy(udp[udpLen:], datagram)
	sum := checksum(^checksum(uint16(unix.IPPROTO_UDP+len(udp)), addresses), udp)
	if sum == 0 {
		sum = 0xffff // 0 would say that there is none
	}
	be.PutUint16(udp[6:], sum)
	return len(frame)
}

func buildIPv4(ip []byte, e envelope) (addresses []byte) {
	*(*[12]byte)(ip) = [12]byte{0: plainIPv4, 1: e.class, 6: dontFragment >> 8, 8: hopLimit, 9: unix.IPPROTO_UDP}
	be.PutUint16(ip[2:], uint16(len(ip)))
	*(*[4]byte)(ip[12:]), *(*[4]byte)(ip[16:]) = e.from.Addr().As4(), e.to.Addr().As4()
	be.PutUint16(ip[10:], checksum(0, ip[:ipv4Len]))
	return ip[12:ipv4Len]
}

func buildIPv6(ip []byte, e envelope) (addresses []byte) {
	be.PutUint32(ip, 6<<28|uint32(e.class)<<20)
	be.PutUint16(ip[4:], uint16(len(ip)-ipv6Len))
	ip[6], ip[7] = unix.IPPROTO_UDP, hopLimit
	*(*[16]byte)(ip[8:]), *(*[16]byte)(ip[24:]) = e.from.Addr().As16(), e.to.Addr().As16()
	return ip[8:ipv6Len]
}

// checksum is the Internet checksum of the word first followed by b.
func checksum(first uint16, b []byte) uint16 {
	sum, carry := uint64(first), uint64(0)
	for ; len(b) >= 8; b = b[8:] {
		sum, carry = bits.Add64(sum, be.Uint64(b), carry)
	}
	var last [8]byte
	copy(last[:], b)
	sum, carry = bits.Add64(sum, be.Uint64(last[:]), carry)
	sum = sum>>32 + sum&0xffffffff + carry
	for sum > 0xffff {
		sum = sum>>16 + sum&0xffff
	}
	return ^uint16(sum)
}
