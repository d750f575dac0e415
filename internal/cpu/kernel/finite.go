package kernel

import (
	"encoding/binary"

	"github.com/braid-collectives/braid/wire"
)

// Finite reports whether a slice of Float16, BFloat16 or Float32 has no infinity and no NaN.
func Finite(t wire.Type, raw []byte) bool {
	// An exponent of all ones carries into its sign when one is added to it.
	exponents, ones, signs := uint64(0x7f8000007f800000), uint64(0x0080000000800000), uint64(0x8000000080000000)
	switch t {
	case wire.Float16:
		exponents, ones, signs = 0x7c007c007c007c00, 0x0400040004000400, 0x8000800080008000
	case wire.BFloat16:
		exponents, ones, signs = 0x7f807f807f807f80, 0x0080008000800080, 0x8000800080008000
	}
	var carries uint64
	carry := func(word []byte) uint64 { return binary.LittleEndian.Uint64(word)&exponents + ones }
	for ; len(raw) > 64; raw = raw[64:] {
		carries |= carry(raw) | carry(raw[8:16]) | carry(raw[16:24]) | carry(raw[24:32])
		carries |= carry(raw[32:40]) | carry(raw[40:48]) | carry(raw[48:56]) | carry(raw[56:64])
	}
	for ; len(raw) >= 8; raw = raw[8:] {
		carries |= carry(raw)
	}
	var last [8]byte
	copy(last[:], raw)
	return (carries|carry(last[:]))&signs == 0
}
