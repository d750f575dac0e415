//go:build !purego && !race

package crc

import (
	"hash/crc32"
	"unsafe"

	"github.com/klauspost/cpuid/v2"
)

// The assembly carries a block of lanes along the data. Multiplying a lane, without carries, by a power of x
// moves it on to a later place and leaves the checksum alone. The last lane that remains goes through CRC32.
const (
	laneBytes  = 16
	blockBytes = 128
)

// vectorBytes is the width at which this CPU multiplies without carries; 0 if only hash/crc32 will do.
var vectorBytes = func() int {
	switch {
	case !cpuid.CPU.Supports(cpuid.SSE42, cpuid.AVX2, cpuid.VPCLMULQDQ):
		return 0
	case cpuid.CPU.Supports(cpuid.AVX512F):
		return 64
	}
	return 32
}()

// laneFactors has, for each lane, what moves it to the last; and in the last lane's stead zero, and then what moves
// a lane on by a block.
type laneFactors [blockBytes/laneBytes + 1][2]uint64

var factors = func() (f laneFactors) {
	for lane := range len(f) - 2 {
		f[lane] = factor(blockBytes - laneBytes*(lane+1))
	}
	f[len(f)-1] = factor(blockBytes)
	return f
}()

// factor returns the multipliers of a lane's two halves. A product of reflected numbers is one bit short.
func factor(bytes int) [2]uint64 { return [2]uint64{power(8*bytes+32) << 1, power(8*bytes-32) << 1} }

// power is x to the n, modulo the polynomial and reflected.
func power(n int) uint64 {
	p := uint32(1) << 31
	for range n {
		p = p>>1 ^ crc32.Castagnoli*(p&1)
	}
	return uint64(p)
}

func copySumming(dst, src []byte) uint32 {
	if vectorBytes == 0 {
		return plainCopy(dst, src)
	}
	return ^sum(^uint32(0), unsafe.SliceData(dst), unsafe.SliceData(src), len(src), &factors)
}

func update(crc uint32, b []byte) uint32 {
	if vectorBytes == 0 {
		return plainUpdate(crc, b)
	}
	return ^sum(^crc, nil, unsafe.SliceData(b), len(b), &factors)
}

// sum runs n bytes through the register of a CRC, and copies them unless dst is nil.
//
//go:noescape
func sum(register uint32, dst, src *byte, n int, by *laneFactors) uint32
