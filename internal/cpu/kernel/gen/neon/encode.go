package main

import (
	"fmt"
	"math/bits"
)

// Go's assembler lacks most vector arithmetic, so all of it is encoded here. Operands are in Arm's order,
// result first, and each word is followed by its text in Arm's syntax.

// A vector is one of the 32 vector registers.
type vector uint32

// A shape is the lanes that an instruction sees in a vector.
type shape struct{ lanes, size int }

var (
	b16 = shape{16, 1}
	h8  = shape{8, 2}
	s4  = shape{4, 4}
	d2  = shape{2, 8}

	// The lower half of a vector.
	b8 = shape{8, 1}
	h4 = shape{4, 2}
	s2 = shape{2, 4}
)

func (s shape) bits() int          { return 8 * s.size }
func (s shape) letter() byte       { return "bhsd"[log2(s.size)] }
func (s shape) doubled() shape     { return shape{vectorBytes / (2 * s.size), 2 * s.size} }
func (s shape) of(v vector) string { return fmt.Sprintf("v%d.%d%c", v, s.lanes, s.letter()) }

// q is the bit that says that an instruction takes a whole vector, or its upper half where lanes change size.
func (s shape) q() uint32 { return uint32(s.lanes*s.size/vectorBytes) << 30 }

func log2(n int) int { return bits.TrailingZeros(uint(n)) }

// An opcode is an instruction with zeros for its registers and shape.
type opcode struct {
	name     string
	word     uint32
	smallest int // the bytes in a lane when the size field is zero
}

func (o opcode) on(s shape) uint32 { return o.word | s.q() | uint32(log2(s.size/o.smallest))<<22 }

var (
	add  = opcode{"add", 0x0e208400, 1}
	sub  = opcode{"sub", 0x2e208400, 1}
	mul  = opcode{"mul", 0x0e209c00, 1}
	smin = opcode{"smin", 0x0e206c00, 1}
	smax = opcode{"smax", 0x0e206400, 1}
	umin = opcode{"umin", 0x2e206c00, 1}
	umax = opcode{"umax", 0x2e206400, 1}
	cmeq = opcode{"cmeq", 0x2e208c00, 1}
	cmgt = opcode{"cmgt", 0x0e203400, 1}
	cmhi = opcode{"cmhi", 0x2e203400, 1}

	mls     = opcode{"mls", 0x2e209400, 1}     // d -= n × m
	sqdmulh = opcode{"sqdmulh", 0x0e20b400, 1} // the upper half of 2 × n × m
	ushl    = opcode{"ushl", 0x2e204400, 1}    // shifts right if the low byte of m is negative

	uzp1 = opcode{"uzp1", 0x0e001800, 1} // the even lanes of n, and then of m
	uzp2 = opcode{"uzp2", 0x0e005800, 1} // the odd ones
	zip1 = opcode{"zip1", 0x0e003800, 1} // interleaves the lower halves of n and m
	zip2 = opcode{"zip2", 0x0e007800, 1} // the upper ones

	and = opcode{"and", 0x0e201c00, 1}
	bic = opcode{"bic", 0x0e601c00, 1} // n &^ m
	orr = opcode{"orr", 0x0ea01c00, 1}
	eor = opcode{"eor", 0x2e201c00, 1}
	bit = opcode{"bit", 0x2ea01c00, 1} // d takes n where m is set
	bif = opcode{"bif", 0x2ee01c00, 1} // d takes n where m is clear

	fadd  = opcode{"fadd", 0x0e20d400, 4}
	fsub  = opcode{"fsub", 0x0ea0d400, 4}
	fmul  = opcode{"fmul", 0x2e20dc00, 4}
	fdiv  = opcode{"fdiv", 0x2e20fc00, 4}
	fmls  = opcode{"fmls", 0x0ea0cc00, 4} // d -= n × m, rounded once
	fmin  = opcode{"fmin", 0x0ea0f400, 4}
	fmax  = opcode{"fmax", 0x0e20f400, 4}
	fcmeq = opcode{"fcmeq", 0x0e20e400, 4}
	fcmgt = opcode{"fcmgt", 0x2ea0e400, 4}
	facgt = opcode{"facgt", 0x2ea0ec00, 4} // compares magnitudes
)

func (f *function) word(word uint32, d, n vector, format string, args ...any) {
	f.line("WORD $0x%08x // %s", word|uint32(n<<5|d), fmt.Sprintf(format, args...))
}

// do emits d = n op m.
func (f *function) do(op opcode, s shape, d, n, m vector) {
	f.word(op.on(s)|uint32(m)<<16, d, n, "%s %s, %s, %s", op.name, s.of(d), s.of(n), s.of(m))
}

// logic emits a bitwise op, which has only one shape.
func (f *function) logic(op opcode, d, n, m vector) { f.do(op, b16, d, n, m) }

func (f *function) shl(s shape, d, n vector, by int) {
	f.word(0x0f005400|s.q()|uint32(s.bits()+by)<<16, d, n, "shl %s, %s, #%d", s.of(d), s.of(n), by)
}

func (f *function) ushr(s shape, d, n vector, by int) {
	f.word(0x2f000400|s.q()|uint32(2*s.bits()-by)<<16, d, n, "ushr %s, %s, #%d", s.of(d), s.of(n), by)
}

func (f *function) sshr(s shape, d, n vector, by int) {
	f.word(0x0f000400|s.q()|uint32(2*s.bits()-by)<<16, d, n, "sshr %s, %s, #%d", s.of(d), s.of(n), by)
}

// usra adds to d what ushr would give.
func (f *function) usra(s shape, d, n vector, by int) {
	f.word(0x2f001400|s.q()|uint32(2*s.bits()-by)<<16, d, n, "usra %s, %s, #%d", s.of(d), s.of(n), by)
}

// sli is shl, but keeps the bits of d where that would put zeros.
func (f *function) sli(s shape, d, n vector, by int) {
	f.word(0x2f005400|s.q()|uint32(s.bits()+by)<<16, d, n, "sli %s, %s, #%d", s.of(d), s.of(n), by)
}

// umaxv puts the largest lane of n in the first of d, and zeroes the rest.
func (f *function) umaxv(s shape, d, n vector) {
	f.word(opcode{"umaxv", 0x2e30a800, 1}.on(s), d, n, "umaxv %c%d, %s", s.letter(), d, s.of(n))
}

// fcvtns rounds to an integer, to nearest even.
func (f *function) fcvtns(s shape, d, n vector) {
	f.word(opcode{"fcvtns", 0x0e21a800, 4}.on(s), d, n, "fcvtns %s, %s", s.of(d), s.of(n))
}

func (f *function) scvtf(s shape, d, n vector) {
	f.word(opcode{"scvtf", 0x0e21d800, 4}.on(s), d, n, "scvtf %s, %s", s.of(d), s.of(n))
}

// The rest change the size of lanes, and take the narrower shape. If that fills a vector, they use its upper half.

func (s shape) suffix() string {
	if s.q() != 0 {
		return "2"
	}
	return ""
}

func (f *function) fcvtl(s shape, d, n vector) {
	f.word(opcode{"fcvtl", 0x0e217800, 2}.on(s), d, n, "fcvtl%s %s, %s", s.suffix(), s.doubled().of(d), s.of(n))
}

func (f *function) fcvtn(s shape, d, n vector) {
	f.word(opcode{"fcvtn", 0x0e216800, 2}.on(s), d, n, "fcvtn%s %s, %s", s.suffix(), s.of(d), s.doubled().of(n))
}

// sshll extends the sign of each lane, and then shifts it.
func (f *function) sshll(s shape, d, n vector, by int) {
	f.word(0x0f00a400|s.q()|uint32(s.bits()+by)<<16, d, n, "sshll%s %s, %s, #%d", s.suffix(), s.doubled().of(d), s.of(n), by)
}

// shll makes each lane of n the top of a lane of d.
func (f *function) shll(s shape, d, n vector) {
	f.word(opcode{"shll", 0x2e213800, 1}.on(s), d, n, "shll%s %s, %s, #%d", s.suffix(), s.doubled().of(d), s.of(n), s.bits())
}

// shrn undoes shll.
func (f *function) shrn(s shape, d, n vector) {
	f.word(0x0f008400|s.q()|uint32(s.bits())<<16, d, n, "shrn%s %s, %s, #%d", s.suffix(), s.of(d), s.doubled().of(n), s.bits())
}
