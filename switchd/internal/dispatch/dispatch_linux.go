package dispatch

import (
	"errors"
	"fmt"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"

	"github.com/braid-collectives/braid/wire"
)

// EBPF makes the kernel give each datagram to the socket of its shard, or else to the first. The sockets are all
// that share one port. They hold the program, so it goes when they do. It needs CAP_BPF.
func EBPF(sockets []int) (err error) {
	byShard, err := ebpf.NewMap(&ebpf.MapSpec{Name: "braid_shards", Type: ebpf.ReusePortSockArray, KeySize: 4, ValueSize: 8, MaxEntries: wire.MaxShards})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, byShard.Close()) }()
	for shard, fd := range sockets {
		if err := byShard.Put(uint32(shard), uint64(fd)); err != nil {
			return err
		}
	}
	p, err := ebpf.NewProgram(&ebpf.ProgramSpec{Name: "braid_steer", Type: ebpf.SkReuseport, Instructions: program(byShard, len(sockets))})
	if err != nil {
		return err
	}
	return errors.Join(unix.SetsockoptInt(sockets[0], unix.SOL_SOCKET, unix.SO_ATTACH_REUSEPORT_EBPF, p.FD()), p.Close())
}

func program(byShard *ebpf.Map, shards int) asm.Instructions {
	const (
		udpHeader  = 8
		flags, key = -8, -4 // on the stack
		context    = asm.R6
		pass       = 1
	)
	return asm.Instructions{
		asm.Mov.Reg(context, asm.R1),
		// A datagram that is too short leaves the byte zeroed.
		asm.Mov.Imm(asm.R2, udpHeader+wire.ShardAt), asm.Mov.Reg(asm.R3, asm.RFP), asm.Add.Imm(asm.R3, flags), asm.Mov.Imm(asm.R4, 1),
		asm.FnSkbLoadBytes.Call(),
		asm.LoadMem(asm.R0, asm.RFP, flags, asm.Byte), asm.RSh.Imm(asm.R0, wire.ShardShift),
		asm.JLT.Imm(asm.R0, int32(shards), "choose"), asm.Mov.Imm(asm.R0, 0),
		asm.StoreMem(asm.RFP, key, asm.R0, asm.Word).WithSymbol("choose"),
		asm.Mov.Reg(asm.R1, context), asm.LoadMapPtr(asm.R2, byShard.FD()), asm.Mov.Reg(asm.R3, asm.RFP), asm.Add.Imm(asm.R3, key),
		asm.Mov.Imm(asm.R4, 0), asm.FnSkSelectReuseport.Call(),
		asm.Mov.Imm(asm.R0, pass), asm.Return(),
	}
}

// Classic does what EBPF does with a classic filter, which needs no privilege. It relies on the sockets' being in
// the order in which they were bound.
func Classic(sockets []int) error {
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_B | unix.BPF_ABS, K: wire.ShardAt}, // returns 0 if that is beyond the end
		{Code: unix.BPF_ALU | unix.BPF_RSH | unix.BPF_K, K: wire.ShardShift},
		{Code: unix.BPF_JMP | unix.BPF_JGE | unix.BPF_K, K: uint32(len(sockets)), Jt: 1},
		{Code: unix.BPF_RET | unix.BPF_A},
		{Code: unix.BPF_RET | unix.BPF_K},
	}
	whole := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if err := unix.SetsockoptSockFprog(sockets[0], unix.SOL_SOCKET, unix.SO_ATTACH_REUSEPORT_CBPF, &whole); err != nil {
		return fmt.Errorf("attach a classic filter: %w", err)
	}
	return nil
}
