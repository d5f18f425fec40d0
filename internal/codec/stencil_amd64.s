//go:build !purego

#include "go_asm.h"
#include "textflag.h"

#define TERM(k, sum) VPMULLD (32*k)(SI)(AX*4), Y4, Y5; VPADDD Y5, sum, sum

// SPLIT is splitSum. It leaves the prediction in sum, and the flip in Y4.
#define SPLIT(sum) VPSLLVD Y13, sum, Y4; VPSRAD $31, Y4, Y4; VPSRAVD Y14, sum, sum

#define FOLD(k, sum) \
	SPLIT(sum);                                                     \
	VMOVDQU (32*k)(SI), Y5; VPSUBD sum, Y5, Y5;                     \
	VPXOR   Y4, Y5, Y5; VPSUBD Y4, Y5, Y5;                          \
	VPSRAD  $31, Y5, Y4; VPADDD Y5, Y5, Y5; VPXOR Y4, Y5, Y5;       \
	VMOVDQU Y5, (32*k)(DI)

#define UNFOLD(k, sum) \
	SPLIT(sum);                                                     \
	VMOVDQU (32*k)(DI), Y5; VPSLLD $31, Y5, Y6; VPSRAD $31, Y6, Y6; \
	VPSRLD  $1, Y5, Y5; VPXOR Y6, Y5, Y5;                           \
	VPXOR   Y4, Y5, Y5; VPSUBD Y4, Y5, Y5; VPADDD sum, Y5, Y5;      \
	VMOVDQU Y5, (32*k)(SI)

#define STORE(k, sum) VMOVDQU sum, (32*k)(DI)

#define EACH(STEP) STEP(0, Y0); STEP(1, Y1); STEP(2, Y2); STEP(3, Y3)

// func weighAVX2(other unsafe.Pointer, p *int32, n int, weights []weight, bias int32, shift, use int)
TEXT ·weighAVX2(SB), NOSPLIT, $0-72
	MOVQ         other+0(FP), DI
	MOVQ         p+8(FP), SI
	MOVQ         n+16(FP), CX
	MOVQ         weights_base+24(FP), R8
	MOVQ         weights_len+32(FP), R9
	LEAQ         (R8)(R9*8), R9
	MOVL         bias+48(FP), AX
	VMOVD        AX, X15
	VPBROADCASTD X15, Y15
	MOVQ         shift+56(FP), AX
	VMOVD        AX, X14
	VPBROADCASTD X14, Y14
	NEGL         AX
	ADDL         $32, AX
	VMOVD        AX, X13
	VPBROADCASTD X13, Y13
	MOVQ         use+64(FP), DX

block:
	VMOVDQA Y15, Y0
	VMOVDQA Y15, Y1
	VMOVDQA Y15, Y2
	VMOVDQA Y15, Y3
	MOVQ    R8, BX
	CMPQ    BX, R9
	JEQ     summed

term:
	MOVLQSX      weight_offset(BX), AX
	VPBROADCASTD weight_factor(BX), Y4
	EACH(TERM)
	ADDQ         $weight__size, BX
	CMPQ         BX, R9
	JNE          term

summed:
	CMPQ DX, $const_foldSums
	JB   store
	JEQ  fold
	EACH(UNFOLD)
	JMP  next

fold:
	EACH(FOLD)
	JMP next

store:
	EACH(STORE)

next:
	SUBQ $-128, SI
	SUBQ $-128, DI
	SUBQ $32, CX
	JG   block
	VZEROUPPER
	RET

// func addUpAVX2(p *int32, n int)
TEXT ·addUpAVX2(SB), NOSPLIT, $0-16
	MOVQ     p+0(FP), SI
	MOVQ     n+8(FP), CX
	VPXOR    Y15, Y15, Y15 // the sum so far
	VPCMPEQD Y14, Y14, Y14 // selects the last word

loop:
	VMOVDQU    (SI), Y0
	VPSLLQ     $32, Y0, Y1
	VPADDD     Y1, Y0, Y0
	VPSHUFD    $0x55, Y0, Y1
	VPSLLDQ    $8, Y1, Y1
	VPADDD     Y1, Y0, Y0
	VPSHUFD    $0xff, Y0, Y1
	VPERM2I128 $0x08, Y1, Y1, Y1
	VPADDD     Y1, Y0, Y0
	VPERMD     Y0, Y14, Y1
	VPADDD     Y15, Y0, Y0
	VPADDD     Y1, Y15, Y15
	VMOVDQU    Y0, (SI)
	ADDQ       $32, SI
	SUBQ       $8, CX
	JG         loop
	VZEROUPPER
	RET

// func dotAVX2(sums *[8]float64, a, b *float64, n int)
TEXT ·dotAVX2(SB), NOSPLIT, $0-32
	MOVQ   a+8(FP), SI
	MOVQ   b+16(FP), DI
	MOVQ   n+24(FP), CX
	XORQ   AX, AX
	VXORPD Y0, Y0, Y0
	VXORPD Y1, Y1, Y1

loop:
	VMOVUPD (SI)(AX*8), Y2
	VMOVUPD 32(SI)(AX*8), Y3
	VMULPD  (DI)(AX*8), Y2, Y2
	VMULPD  32(DI)(AX*8), Y3, Y3
	VADDPD  Y2, Y0, Y0
	VADDPD  Y3, Y1, Y1
	ADDQ    $8, AX
	CMPQ    AX, CX
	JB      loop
	MOVQ    sums+0(FP), DI
	VMOVUPD Y0, (DI)
	VMOVUPD Y1, 32(DI)
	VZEROUPPER
	RET
