package xdp

import (
	"encoding/binary"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"
)

// The program copies the headers to its stack. It needs no pointer into the frame, and so no CAP_PERFMON.
const (
	ipAt      = -64
	mappedAt  = -16 // an IPv4 destination, as a key
	frameInfo = asm.R6
)

// A filter is what the program of one interface is made from.
type filter struct {
	port    uint16
	own     *ebpf.Map // has this machine's addresses, as IPv6, for keys
	sockets *ebpf.Map // by receive queue
	generic bool
}

// program gives unfragmented UDP for the port and an own address to the socket of its queue, if it is at
// most maxMTU long. It passes all else to the kernel.
func (f filter) program() asm.Instructions {
	const (
		queueAt = 16 // in struct xdp_md
		pass    = 2
	)
	return slices.Concat(
		asm.Instructions{
			asm.Mov.Reg(frameInfo, asm.R1), asm.FnXdpGetBuffLen.Call(), asm.JGT.Imm(asm.R0, ethernetLen+maxMTU, "pass"),
		},
		clearStack(), // which also begins the key at mappedAt
		loadHeaders(ipv4Len),
		asm.Instructions{asm.LoadMem(asm.R0, asm.RFP, ipAt-2, asm.Half), asm.JEq.Imm(asm.R0, loaded(unix.ETH_P_IP), "v4")},
		expect(ipAt-2, asm.Half, loaded(unix.ETH_P_IPV6)),
		f.ipv6(),
		asm.Instructions{asm.Ja.Label("own")},
		named("v4", f.ipv4()),
		asm.Instructions{
			asm.LoadMapPtr(asm.R1, f.own.FD()).WithSymbol("own"), asm.FnMapLookupElem.Call(), asm.JEq.Imm(asm.R0, 0, "pass"),
			asm.LoadMapPtr(asm.R1, f.sockets.FD()), asm.LoadMem(asm.R2, frameInfo, queueAt, asm.Word),
			asm.Mov.Imm(asm.R3, pass), asm.FnRedirectMap.Call(), asm.Return(), // R3 is for a queue with no socket
			asm.Mov.Imm(asm.R0, pass).WithSymbol("pass"), asm.Return(),
		})
}

// ipv4 leaves a pointer to the destination's key in R2, as does ipv6.
func (f filter) ipv4() asm.Instructions {
	return slices.Concat(
		expect(ipAt, asm.Byte, plainIPv4),
		expect(ipAt+9, asm.Byte, unix.IPPROTO_UDP),
		asm.Instructions{asm.LoadMem(asm.R0, asm.RFP, ipAt+6, asm.Half), asm.JSet.Imm(asm.R0, loaded(fragmentBits), "pass")},
		f.udp(ipAt+12, ipAt+ipv4Len),
		asm.Instructions{
			asm.StoreImm(asm.RFP, mappedAt+10, 0xffff, asm.Half),
			asm.LoadMem(asm.R0, asm.RFP, ipAt+16, asm.Word), asm.StoreMem(asm.RFP, mappedAt+12, asm.R0, asm.Word),
		},
		point(asm.R2, mappedAt))
}

func (f filter) ipv6() asm.Instructions {
	return slices.Concat(
		loadHeaders(ipv6Len), expect(ipAt+6, asm.Byte, unix.IPPROTO_UDP), f.udp(ipAt+8, ipAt+ipv6Len), point(asm.R2, ipAt+24))
}

func (f filter) udp(addressesAt, udpAt int16) asm.Instructions {
	p := expect(udpAt+2, asm.Half, loaded(f.port))
	if f.generic {
		p = append(p, passUnfinished(addressesAt, udpAt)...)
	}
	return p
}

// passUnfinished passes a packet whose checksum is still just the sum of its pseudo-header. It has come over
// a virtual link, and in generic mode may be several datagrams under one header, which only the kernel can split.
func passUnfinished(addressesAt, udpAt int16) asm.Instructions {
	const sum = asm.R1
	p := asm.Instructions{asm.LoadMem(sum, asm.RFP, udpAt+4, asm.Half), asm.Add.Imm(sum, loaded(unix.IPPROTO_UDP))}
	for at := addressesAt; at < udpAt; at += 2 {
		p = append(p, asm.LoadMem(asm.R0, asm.RFP, at, asm.Half), asm.Add.Reg(sum, asm.R0))
	}
	for range 2 {
		p = append(p, asm.Mov.Reg(asm.R0, sum), asm.RSh.Imm(asm.R0, 16), asm.And.Imm(sum, 0xffff), asm.Add.Reg(sum, asm.R0))
	}
	return append(p, asm.LoadMem(asm.R0, asm.RFP, udpAt+6, asm.Half), asm.JEq.Reg(asm.R0, sum, "pass"))
}

// clearStack is for the verifier, which without CAP_PERFMON does not trust a helper to fill a buffer.
func clearStack() asm.Instructions {
	p := asm.Instructions{asm.Mov.Imm(asm.R0, 0)}
	for at := int16(ipAt - 16); at < 0; at += 8 {
		p = append(p, asm.StoreMem(asm.RFP, at, asm.R0, asm.DWord))
	}
	return p
}

func loadHeaders(ipLen int32) asm.Instructions {
	return append(point(asm.R3, ipAt-ethernetLen),
		asm.Mov.Reg(asm.R1, frameInfo), asm.Mov.Imm(asm.R2, 0), asm.Mov.Imm(asm.R4, ethernetLen+ipLen+udpLen),
		asm.FnXdpLoadBytes.Call(), asm.JNE.Imm(asm.R0, 0, "pass"))
}

func expect(at int16, size asm.Size, value int32) asm.Instructions {
	return asm.Instructions{asm.LoadMem(asm.R0, asm.RFP, at, size), asm.JNE.Imm(asm.R0, value, "pass")}
}

func point(r asm.Register, at int32) asm.Instructions {
	return asm.Instructions{asm.Mov.Reg(r, asm.RFP), asm.Add.Imm(r, at)}
}

func named(label string, p asm.Instructions) asm.Instructions {
	p[0] = p[0].WithSymbol(label)
	return p
}

// loaded is what a register holds after loading a field of that value.
func loaded(field uint16) int32 {
	return int32(binary.NativeEndian.Uint16(be.AppendUint16(nil, field)))
}
