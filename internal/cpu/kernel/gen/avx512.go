package main

import (
	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

const zmmBytes = 64

// sumsAVX512 emits the float sums, which carry nearly all of a trainer's bytes, at full width.
func sumsAVX512() {
	sumAVX512(float32s)
	sumAVX512(float64s)
}

func sumAVX512(p precision) {
	f := begin("sum"+p.name+"AVX512", "func(dst, src []byte)")
	sums := [unroll]reg.VecPhysical{reg.Z0, reg.Z1, reg.Z2, reg.Z3}
	for _, vectors := range []int{unroll, 1} {
		// All loads come before the stores, which measures faster out of cache.
		f.repeat(vectors*zmmBytes, vectors*zmmBytes, func() {
			for i, sum := range sums[:vectors] {
				asm.VMOVUPS(f.dstAt(i*zmmBytes), sum)
				p.add(f.srcAt(i*zmmBytes), sum, sum)
			}
			for i, sum := range sums[:vectors] {
				asm.VMOVUPS(sum, f.dstAt(i*zmmBytes))
			}
		})
	}

	// The tail is one vector under a mask with a bit for each 4 bytes left. Masked lanes cannot fault.
	mask := asm.GP64()
	asm.SHRQ(operand.U8(2), f.left)
	asm.XORQ(mask, mask)
	asm.BTSQ(f.left, mask)
	asm.DECQ(mask)
	asm.KMOVW(mask.As32(), reg.K1)
	asm.VMOVUPS_Z(f.dstAt(0), reg.K1, reg.Z0)
	asm.VMOVUPS_Z(f.srcAt(0), reg.K1, reg.Z1)
	p.add(reg.Z1, reg.Z0, reg.Z0)
	asm.VMOVUPS(reg.Z0, reg.K1, f.dstAt(0))
	f.end()
}
