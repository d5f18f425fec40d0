#include "textflag.h"

// func prefetch(table unsafe.Pointer, width int, places []int)
TEXT ·prefetch(SB), NOSPLIT, $0-40
	MOVQ table+0(FP), AX
	MOVQ width+8(FP), BX
	MOVQ places_base+16(FP), SI
	MOVQ places_len+24(FP), CX
	JMP  test

next:
	MOVQ       (SI)(CX*8), DX
	IMULQ      BX, DX
	PREFETCHT0 (AX)(DX*1)

test:
	DECQ CX
	JGE  next
	RET

// func prefetchOverflow(table unsafe.Pointer, width int, places []int)
TEXT ·prefetchOverflow(SB), NOSPLIT, $0-40
	MOVQ table+0(FP), AX
	MOVQ width+8(FP), BX
	MOVQ places_base+16(FP), SI
	MOVQ places_len+24(FP), CX
	ADDQ BX, AX
	JMP  test

next:
	MOVQ       (SI)(CX*8), DX
	IMULQ      BX, DX
	CMPQ       -8(AX)(DX*1), $1
	SBBQ       $0, DX           // back into the same place if its last word is zero
	PREFETCHT0 (AX)(DX*1)       // which never faults, even past the end

test:
	DECQ CX
	JGE  next
	RET
