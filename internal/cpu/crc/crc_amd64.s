//go:build !purego && !race

#include "textflag.h"

// MOVE multiplies both halves of each lane of v by their factors in k, and leaves the products in v and t.
#define MOVE(k, v, t) \
	VPCLMULQDQ $0x11, k, v, t; \
	VPCLMULQDQ $0x00, k, v, v

// FOLD moves v on by k, and adds data.
#define FOLD(k, v, data) \
	MOVE(k, v, Y9); \
	VPXOR data, Y9, Y9; \
	VPXOR Y9, v, v

// NEXT passes n bytes. DX is all ones while copying, and otherwise DI stays nil.
#define NEXT(n) \
	MOVQ $n, BX; \
	ADDQ BX, SI; \
	SUBQ BX, CX; \
	ANDQ DX, BX; \
	ADDQ BX, DI

// func sum(register uint32, dst, src *byte, n int, by *laneFactors) uint32
TEXT ·sum(SB), NOSPLIT, $0-44
	MOVL register+0(FP), AX
	MOVQ dst+8(FP), DI
	MOVQ src+16(FP), SI
	MOVQ n+24(FP), CX
	MOVQ DI, DX
	NEGQ DX
	SBBQ DX, DX
	CMPQ CX, $128
	JB   words
	MOVQ by+32(FP), R8
	CMPQ ·vectorBytes(SB), $64
	JNE  narrow

	VBROADCASTI32X4 128(R8), Z8
	VMOVD           AX, X0
	VMOVDQU64       (SI), Z4
	VMOVDQU64       64(SI), Z5
	VPXORQ          Z4, Z0, Z0
	VMOVDQA64       Z5, Z1

wideStore:
	TESTQ      DI, DI
	JZ         wideNext
	PREFETCHT0 1536(SI)
	PREFETCHT0 1600(SI)
	PREFETCHT0 1536(DI)
	PREFETCHT0 1600(DI)
	VMOVDQU64  Z4, (DI)
	VMOVDQU64  Z5, 64(DI)

wideNext:
	NEXT(128)
	CMPQ       CX, $128
	JB         wideEnd
	VMOVDQU64  (SI), Z4
	VMOVDQU64  64(SI), Z5
	MOVE(Z8, Z0, Z2)
	MOVE(Z8, Z1, Z3)
	VPTERNLOGQ $0x96, Z4, Z2, Z0
	VPTERNLOGQ $0x96, Z5, Z3, Z1
	JMP        wideStore

wideEnd:
	VEXTRACTI32X4 $3, Z1, X10
	MOVE((R8), Z0, Z2)
	MOVE(64(R8), Z1, Z3)
	VPTERNLOGQ    $0x96, Z1, Z2, Z0
	VPXORQ        Z3, Z0, Z0
	VEXTRACTI64X4 $1, Z0, Y1
	VPXOR         Y1, Y0, Y0
	JMP           lanes

narrow:
	VBROADCASTI128 128(R8), Y8
	VMOVD          AX, X0
	VMOVDQU        (SI), Y4
	VMOVDQU        32(SI), Y5
	VMOVDQU        64(SI), Y6
	VMOVDQU        96(SI), Y7
	VPXOR          Y4, Y0, Y0
	VMOVDQA        Y5, Y1
	VMOVDQA        Y6, Y2
	VMOVDQA        Y7, Y3

narrowStore:
	TESTQ      DI, DI
	JZ         narrowNext
	PREFETCHT0 1536(SI)
	PREFETCHT0 1600(SI)
	PREFETCHT0 1536(DI)
	PREFETCHT0 1600(DI)
	VMOVDQU    Y4, (DI)
	VMOVDQU    Y5, 32(DI)
	VMOVDQU    Y6, 64(DI)
	VMOVDQU    Y7, 96(DI)

narrowNext:
	NEXT(128)
	CMPQ    CX, $128
	JB      narrowEnd
	VMOVDQU (SI), Y4
	VMOVDQU 32(SI), Y5
	VMOVDQU 64(SI), Y6
	VMOVDQU 96(SI), Y7
	FOLD(Y8, Y0, Y4)
	FOLD(Y8, Y1, Y5)
	FOLD(Y8, Y2, Y6)
	FOLD(Y8, Y3, Y7)
	JMP     narrowStore

narrowEnd:
	VEXTRACTI128 $1, Y3, X10
	MOVE(96(R8), Y3, Y4)
	VPXOR        Y4, Y3, Y3
	FOLD(64(R8), Y2, Y3)
	FOLD(32(R8), Y1, Y2)
	FOLD((R8), Y0, Y1)

	// Y0 has what is left of the first seven lanes, and X10 the last.
lanes:
	VEXTRACTI128 $1, Y0, X1
	VPXOR        X1, X0, X0
	VPXOR        X10, X0, X0
	VMOVQ        X0, R9
	VPEXTRQ      $1, X0, R10
	VZEROUPPER
	XORL         AX, AX
	CRC32Q       R9, AX
	CRC32Q       R10, AX

words:
	CMPQ   CX, $8
	JB     bytes
	MOVQ   (SI), R9
	CRC32Q R9, AX
	TESTQ  DI, DI
	JZ     2(PC)
	MOVQ   R9, (DI)
	NEXT(8)
	JMP    words

bytes:
	TESTQ   CX, CX
	JZ      done
	MOVBLZX (SI), R9
	CRC32B  R9, AX
	TESTQ   DI, DI
	JZ      2(PC)
	MOVB    R9, (DI)
	NEXT(1)
	JMP     bytes

done:
	MOVL AX, ret+40(FP)
	RET
