//go:build !purego

#include "textflag.h"

// func Self() uint64
TEXT ·Self(SB), NOSPLIT, $0-8
	MOVQ (TLS), AX
	MOVQ AX, ret+0(FP)
	RET

// func Here() Place
TEXT ·Here(SB), NOSPLIT, $0-16
	MOVQ (TLS), AX
	MOVQ AX, ret_Record+0(FP)
	MOVQ SP, ret_Stack+8(FP)
	RET

// func Prefetch(p Place)
TEXT ·Prefetch(SB), NOSPLIT, $0-16
	MOVQ p_Record+0(FP), AX
	MOVQ p_Stack+8(FP), BX
	XORL CX, CX

record:
	PREFETCHT0 (AX)(CX*1)
	ADDQ $64, CX
	CMPQ CX, $320
	JLT  record
	MOVQ $-64, CX

stack:
	PREFETCHT0 (BX)(CX*1)
	ADDQ $64, CX
	CMPQ CX, $1024
	JLT  stack
	RET
