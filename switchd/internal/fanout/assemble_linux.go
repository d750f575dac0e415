package fanout

import "github.com/cilium/ebpf/asm"

// An argument puts its value in a register.
type argument func(asm.Register) asm.Instructions

func imm(value int32) argument {
	return func(r asm.Register) asm.Instructions { return asm.Instructions{asm.Mov.Imm(r, value)} }
}

func reg(from asm.Register) argument {
	return func(r asm.Register) asm.Instructions { return asm.Instructions{asm.Mov.Reg(r, from)} }
}

func at(base asm.Register, offset int32) argument {
	return func(r asm.Register) asm.Instructions {
		return asm.Instructions{asm.Mov.Reg(r, base), asm.Add.Imm(r, offset)}
	}
}

func load(base asm.Register, offset int32, size asm.Size) argument {
	return func(r asm.Register) asm.Instructions {
		return asm.Instructions{asm.LoadMem(r, base, int16(offset), size)}
	}
}

func call(fn asm.BuiltinFunc, args ...argument) (p asm.Instructions) {
	for i, put := range args {
		p = append(p, put(asm.R1+asm.Register(i))...)
	}
	return append(p, fn.Call())
}

func labelled(name string, p asm.Instructions) asm.Instructions {
	p[0] = p[0].WithSymbol(name)
	return p
}
