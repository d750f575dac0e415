package fanout

import (
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"
)

// Registers that outlive calls.
const (
	skb     = asm.R6
	current = asm.R7 // the order
	turn    = asm.R8
	diff    = asm.R9
)

const (
	protocolAt, priorityAt = 16, 32 // in struct __sk_buff
	tokenAt, indexAt       = 48, 56 // in its cb, which a clone inherits

	key, oldHead, oldTuple = -8, -16, -56 // on the stack

	ipAt       = 14
	next, drop = -1, 2 // TCX's verdicts
)

const (
	headIn     = int32(unsafe.Offsetof(order{}.head))
	tupleIn    = int32(unsafe.Offsetof(order{}.tuple))
	hopIn      = int32(unsafe.Offsetof(order{}.hop))
	priorityIn = int16(unsafe.Offsetof(order{}.priority))
	deviceIn   = int16(unsafe.Offsetof(order{}.device))
	lastIn     = int16(unsafe.Offsetof(order{}.last))
	sentIn     = int16(unsafe.Offsetof(order{}.sent))
)

// A version of IP, by where a packet has its addresses and how long the two are. UDP's ports follow them.
type version struct {
	name            string
	addrsAt, length int32
}

var (
	ipv4 = version{"v4", ipAt + 12, 8}
	ipv6 = version{"v6", ipAt + 8, 32}
)

// program works in two stages, since only bpf_redirect_neigh finds link addresses with forwarding off, and
// that cannot clone. A sender's packet is readdressed for each order and cloned to this same hook, where the
// clone, known by a random token, is redirected. The packet itself serves as the last copy, so copies that
// wait in a qdisc still count against a socket's buffer.
func program(sockets, orders *ebpf.Map) asm.Instructions {
	token := int64(rand.Uint64() | 1)
	return slices.Concat(
		recognize(sockets, token),
		fanOut(ipv4, orders, token),
		fanOut(ipv6, orders, token),
		labelled("clone", asm.Instructions{asm.LoadMem(asm.R0, skb, indexAt, asm.Word), asm.StoreMem(asm.RFP, key, asm.R0, asm.Word)}),
		findOrder(orders),
		labelled("redirect", redirect()),
		labelled("next", asm.Instructions{asm.Mov.Imm(asm.R0, next), asm.Return()}),
		labelled("drop", asm.Instructions{asm.Mov.Imm(asm.R0, drop), asm.Return()}),
	)
}

// recognize falls through for a sender's IPv4, with the index of its first order at key.
func recognize(sockets *ebpf.Map, token int64) asm.Instructions {
	etherIPv6 := int32(binary.NativeEndian.Uint16([]byte{0x86, 0xdd}))
	return slices.Concat(
		asm.Instructions{
			asm.Mov.Reg(skb, asm.R1),
			asm.LoadMem(asm.R0, skb, tokenAt, asm.DWord), asm.LoadImm(asm.R2, token, asm.DWord), asm.JEq.Reg(asm.R0, asm.R2, "clone"),
			asm.FnGetSocketCookie.Call(), asm.StoreMem(asm.RFP, key, asm.R0, asm.DWord),
		},
		lookUp(sockets, "next"),
		clearStack(),
		asm.Instructions{
			asm.LoadMem(asm.R0, asm.R0, 0, asm.Word), asm.StoreMem(asm.RFP, key, asm.R0, asm.Word), asm.Mov.Imm(turn, 0),
			asm.LoadMem(asm.R0, skb, protocolAt, asm.Word), asm.JEq.Imm(asm.R0, etherIPv6, ipv6.name),
		})
}

// clearStack is for a loader without CAP_PERFMON, whom the verifier may allow only stack that the program wrote.
func clearStack() asm.Instructions {
	p := asm.Instructions{asm.Mov.Imm(asm.R1, 0)}
	for offset := int16(oldTuple); offset < key; offset += 8 {
		p = append(p, asm.StoreMem(asm.RFP, offset, asm.R1, asm.DWord))
	}
	return p
}

func fanOut(v version, orders *ebpf.Map, token int64) asm.Instructions {
	return slices.Concat(
		labelled(v.name, findOrder(orders)),
		v.readdress(),
		v.reclass(),
		asm.Instructions{
			asm.LoadMem(asm.R0, current, lastIn, asm.Word), asm.JNE.Imm(asm.R0, 0, "redirect"),
			asm.LoadImm(asm.R0, token, asm.DWord), asm.StoreMem(skb, tokenAt, asm.R0, asm.DWord),
			asm.LoadMem(asm.R0, asm.RFP, key, asm.Word), asm.StoreMem(skb, indexAt, asm.R0, asm.Word),
			asm.Add.Imm(asm.R0, 1), asm.StoreMem(asm.RFP, key, asm.R0, asm.Word),
		},
		call(asm.FnCloneRedirect, reg(skb), imm(loopbackIndex), imm(0)),
		asm.Instructions{asm.Add.Imm(turn, 1), asm.JLT.Imm(turn, maxCopies, v.name), asm.Ja.Label("drop")})
}

// readdress leaves it to the kernel whether UDP's checksum is whole or, being offloaded, only begun.
func (v version) readdress() asm.Instructions {
	const udpFlags = unix.BPF_F_MARK_MANGLED_0
	checksumAt := imm(v.addrsAt + v.length + 6)
	p := slices.Concat(
		must(asm.FnSkbLoadBytes, imm(v.addrsAt), at(asm.RFP, oldTuple), imm(v.length+4)),
		call(asm.FnCsumDiff, at(asm.RFP, oldTuple), imm(v.length), at(current, tupleIn), imm(v.length), imm(0)),
		asm.Instructions{asm.Mov.Reg(diff, asm.R0)},
		must(asm.FnL4CsumReplace, checksumAt, imm(0), reg(diff), imm(udpFlags|unix.BPF_F_PSEUDO_HDR)),
		must(asm.FnL4CsumReplace, checksumAt, load(asm.RFP, oldTuple+v.length, asm.Word), load(current, tupleIn+v.length, asm.Word), imm(udpFlags|4)),
		must(asm.FnSkbStoreBytes, imm(v.addrsAt), at(current, tupleIn), imm(v.length+4), imm(unix.BPF_F_INVALIDATE_HASH)))
	if v == ipv4 {
		p = append(p, must(asm.FnL3CsumReplace, imm(ipAt+10), imm(0), reg(diff), imm(0))...)
	}
	return p
}

func (v version) reclass() asm.Instructions {
	if v == ipv6 {
		return must(asm.FnSkbStoreBytes, imm(ipAt), at(current, headIn), imm(4), imm(0))
	}
	return slices.Concat(
		must(asm.FnSkbLoadBytes, imm(ipAt), at(asm.RFP, oldHead), imm(2)),
		must(asm.FnL3CsumReplace, imm(ipAt+10), load(asm.RFP, oldHead, asm.Half), load(current, headIn, asm.Half), imm(2)),
		must(asm.FnSkbStoreBytes, imm(ipAt), at(current, headIn), imm(2), imm(0)))
}

func redirect() asm.Instructions {
	return slices.Concat(
		asm.Instructions{
			asm.Mov.Imm(asm.R0, 0), asm.StoreMem(skb, tokenAt, asm.R0, asm.DWord), asm.StoreMem(skb, indexAt, asm.R0, asm.Word),
			asm.LoadMem(asm.R0, current, priorityIn, asm.Word), asm.StoreMem(skb, priorityAt, asm.R0, asm.Word),
			asm.StoreImm(current, sentIn, 1, asm.Word),
		},
		call(asm.FnRedirectNeigh, load(current, int32(deviceIn), asm.Word), at(current, hopIn), imm(int32(unsafe.Sizeof(nextHop{}))), imm(0)),
		asm.Instructions{asm.Return()})
}

func findOrder(orders *ebpf.Map) asm.Instructions {
	return append(lookUp(orders, "drop"), asm.Mov.Reg(current, asm.R0))
}

func lookUp(m *ebpf.Map, missing string) asm.Instructions {
	table := func(r asm.Register) asm.Instructions { return asm.Instructions{asm.LoadMapPtr(r, m.FD())} }
	return append(call(asm.FnMapLookupElem, table, at(asm.RFP, key)), asm.JEq.Imm(asm.R0, 0, missing))
}

// must calls a function on the packet, and drops the packet if that fails.
func must(fn asm.BuiltinFunc, args ...argument) asm.Instructions {
	return append(call(fn, append([]argument{reg(skb)}, args...)...), asm.JNE.Imm(asm.R0, 0, "drop"))
}
