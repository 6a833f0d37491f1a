//go:build !purego

#include "textflag.h"

// KERNEL is the body of a func(dst, a, b []byte) that applies OP to 128 bytes
// a turn.
#define KERNEL(OP) \
	MOVQ dst_base+0(FP), DI \
	MOVQ dst_len+8(FP), CX \
	MOVQ a_base+24(FP), SI \
	MOVQ b_base+48(FP), DX \
	XORQ AX, AX \
loop: \
	VMOVDQU 0(SI)(AX*1), Y0 \
	VMOVDQU 32(SI)(AX*1), Y1 \
	VMOVDQU 64(SI)(AX*1), Y2 \
	VMOVDQU 96(SI)(AX*1), Y3 \
	OP 0(DX)(AX*1), Y0, Y0 \
	OP 32(DX)(AX*1), Y1, Y1 \
	OP 64(DX)(AX*1), Y2, Y2 \
	OP 96(DX)(AX*1), Y3, Y3 \
	VMOVDQU Y0, 0(DI)(AX*1) \
	VMOVDQU Y1, 32(DI)(AX*1) \
	VMOVDQU Y2, 64(DI)(AX*1) \
	VMOVDQU Y3, 96(DI)(AX*1) \
	ADDQ $128, AX \
	CMPQ AX, CX \
	JB loop \
	VZEROUPPER \
	RET

TEXT ·sumFloat32(SB), NOSPLIT, $0-72
	KERNEL(VADDPS)

TEXT ·sumFloat64(SB), NOSPLIT, $0-72
	KERNEL(VADDPD)

TEXT ·sumInt32(SB), NOSPLIT, $0-72
	KERNEL(VPADDD)

TEXT ·sumInt64(SB), NOSPLIT, $0-72
	KERNEL(VPADDQ)

TEXT ·andBits(SB), NOSPLIT, $0-72
	KERNEL(VPAND)

TEXT ·orBits(SB), NOSPLIT, $0-72
	KERNEL(VPOR)

TEXT ·xorBits(SB), NOSPLIT, $0-72
	KERNEL(VPXOR)
