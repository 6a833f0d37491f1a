//go:build !purego

#include "textflag.h"

// func Self() uint64
TEXT ·Self(SB), NOSPLIT, $0-8
	MOVD g, R0
	MOVD R0, ret+0(FP)
	RET

// func Here() Place
TEXT ·Here(SB), NOSPLIT, $0-16
	MOVD g, R0
	MOVD R0, ret_Record+0(FP)
	MOVD RSP, R0
	MOVD R0, ret_Stack+8(FP)
	RET

// func Prefetch(p Place)
TEXT ·Prefetch(SB), NOSPLIT, $0-16
	MOVD p_Record+0(FP), R0
	ADD  $320, R0, R1

record:
	PRFM (R0), PLDL1KEEP
	ADD  $64, R0
	CMP  R1, R0
	BLO  record
	MOVD p_Stack+8(FP), R0
	ADD  $1024, R0, R1
	SUB  $64, R0

stack:
	PRFM (R0), PLDL1KEEP
	ADD  $64, R0
	CMP  R1, R0
	BLO  stack
	RET
