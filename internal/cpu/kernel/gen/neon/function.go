package main

import (
	"bytes"
	"fmt"
	"slices"
)

const vectorBytes = 16

// The pointers advance through the slices, and left counts the bytes of dst that remain.
const dst, src, left, scratch = "R0", "R1", "R2", "R3"

const (
	a, b          vector = 0, 1 // the elements of dst and src; the result is left in a
	t0, t1, t2    vector = 2, 3, 4
	divisor       vector = 5
	firstTally    vector = 6 // two take four registers each
	firstConstant vector = 14
	lastConstant  vector = 31
)

// sliceBytes is what dst and src take of a frame.
const sliceBytes = 48

// A signature is what follows the slices in a function's declaration, and the bytes that this adds to its frame.
type signature struct {
	parameters, results string
	bytes               int
}

// A function is an assembly function being written. All take slices dst and src.
type function struct {
	name      string
	signature signature // if it has more than the slices
	constants []uint64
	body      bytes.Buffer
}

func (f *function) line(format string, args ...any) { fmt.Fprintf(&f.body, "\t"+format+"\n", args...) }
func (f *function) label(name string)               { fmt.Fprintf(&f.body, "\n%s:\n", name) }

// every returns a register that holds x in every lane, from the start of the function.
func (f *function) every(s shape, x uint64) vector {
	for width := s.bits(); width < 64; width *= 2 {
		x |= x << width
	}
	if !slices.Contains(f.constants, x) {
		f.constants = append(f.constants, x)
	}
	v := firstConstant + vector(slices.Index(f.constants, x))
	if v > lastConstant {
		panic(f.name + " has more constants than there are registers")
	}
	return v
}

// loadDivisor gives the function its parameter ranks, and puts that in every lane of divisor as a float.
func (f *function) loadDivisor(s shape) {
	f.signature = signature{parameters: ", ranks int", bytes: 8}
	f.line("MOVD ranks+48(FP), %s", scratch)
	f.line("VDUP %s, %s", scratch, s.inGo(divisor))
	f.scvtf(s, divisor, divisor)
}

// inGo names v in the syntax of Go's assembler.
func (s shape) inGo(v vector) string {
	return fmt.Sprintf("V%d.%c%d", v, "BHSD"[log2(s.size)], s.lanes)
}

// load fills the low bytes of v. Pieces of less than four bytes must have offset 0.
func (f *function) load(base string, offset int, v vector, size int) {
	if move, ok := moves[size]; ok {
		f.line("%s %d(%s), F%d", move, offset, base, v)
	} else {
		f.line("VLD1 (%s), V%d.%c[0]", base, v, "BH"[log2(size)])
	}
}

func (f *function) store(v vector, base string, offset, size int) {
	if move, ok := moves[size]; ok {
		f.line("%s F%d, %d(%s)", move, v, offset, base)
	} else {
		f.line("VST1 V%d.%c[0], (%s)", v, "BH"[log2(size)], base)
	}
}

var moves = map[int]string{4: "FMOVS", 8: "FMOVD", 16: "FMOVQ"}

func (f *function) advance(dstBytes, srcBytes int) {
	f.line("ADD $%d, %s", dstBytes, dst)
	f.line("ADD $%d, %s", srcBytes, src)
}

// repeat emits body in a loop that runs while dstBytes remain. The count is biased inside the loop,
// so that one subtraction both steps and tests it.
func (f *function) repeat(dstBytes, srcBytes int, body func()) {
	top, end := fmt.Sprint("loop", dstBytes), fmt.Sprint("after", dstBytes)
	f.line("SUBS $%d, %s", dstBytes, left)
	f.line("BLO %s", end)
	f.label(top)
	body()
	f.advance(dstBytes, srcBytes)
	f.line("SUBS $%d, %s", dstBytes, left)
	f.line("BHS %s", top)
	f.label(end)
	f.line("ADD $%d, %s", dstBytes, left)
}

// once emits body to run if the bit dstBytes is set in the count.
func (f *function) once(dstBytes, srcBytes int, body func()) {
	end := fmt.Sprint("after", dstBytes)
	f.line("TBZ $%d, %s, %s", log2(dstBytes), left, end)
	body()
	f.advance(dstBytes, srcBytes)
	f.label(end)
}

// end writes the function out, now that its constants are known.
func (f *function) end() {
	fmt.Fprintf(stubs, "\n//go:noescape\nfunc %sNEON(dst, src []byte%s)%s\n", f.name, f.signature.parameters, f.signature.results)
	fmt.Fprintf(assembly, "\nTEXT ·%sNEON(SB), NOSPLIT, $0-%d\n", f.name, sliceBytes+f.signature.bytes)
	fmt.Fprintf(assembly, "\tMOVD dst_base+0(FP), %s\n\tMOVD src_base+24(FP), %s\n\tMOVD dst_len+8(FP), %s\n", dst, src, left)
	for i, x := range f.constants {
		fmt.Fprintf(assembly, "\tMOVD $0x%016x, %s\n\tVDUP %[2]s, %s\n", x, scratch, d2.inGo(firstConstant+vector(i)))
	}
	fmt.Fprintf(assembly, "%s\tRET\n", &f.body)
}
