//go:build !purego

#include "textflag.h"

// BY_WORD jumps to the label for the word size in DX, and falls through for 1.
#define BY_WORD \
	CMPQ DX, $8; JEQ word8; \
	CMPQ DX, $4; JEQ word4; \
	CMPQ DX, $2; JEQ word2

#define COPY_STRIDED(loop, LOAD, STORE) \
	PCALIGN $32;    \
loop:               \
	LOAD  (SI), AX; \
	STORE AX, (DI); \
	ADDQ  R9, SI;   \
	ADDQ  R8, DI;   \
	DECQ  CX;       \
	JNZ   loop;     \
	RET

#define SUBTRACT(at, VSUB) VMOVDQU at(DI), Y0; VSUB at(SI), Y0, Y0; VMOVDQU Y0, at(DI)

// DIFFERENCE runs backwards, so that it reads each word before replacing it.
#define DIFFERENCE(loop, VSUB) \
	PCALIGN $32;          \
loop:                     \
	SUBQ $128, DI;        \
	SUBQ $128, SI;        \
	SUBTRACT(96, VSUB);   \
	SUBTRACT(64, VSUB);   \
	SUBTRACT(32, VSUB);   \
	SUBTRACT(0, VSUB);    \
	SUBQ $128, CX;        \
	JNZ  loop;            \
	VZEROUPPER;           \
	RET

#define ACCUMULATE(loop, VADD) \
	PCALIGN $32;                \
loop:                           \
	VMOVDQU (DI)(AX*1), Y0;     \
	VADD    (SI)(AX*1), Y0, Y0; \
	VMOVDQU Y0, (DI)(AX*1);     \
	ADDQ    $32, AX;            \
	CMPQ    AX, CX;             \
	JB      loop;               \
	VZEROUPPER;                 \
	RET

// RUNNING_SUM keeps the sum in a register, and takes four words at a time.
#define RUNNING_SUM(start, loop, MOV, ADD) \
start:                                       \
	MOV  (DI), AX;                           \
	PCALIGN $32;                             \
loop:                                        \
	ADD  (DI)(R8*1), AX; MOV AX, (DI)(R8*1); \
	ADD  (DI)(R8*2), AX; MOV AX, (DI)(R8*2); \
	ADD  (DI)(R9*1), AX; MOV AX, (DI)(R9*1); \
	ADD  (DI)(R8*4), AX; MOV AX, (DI)(R8*4); \
	LEAQ (DI)(R8*4), DI;                     \
	DECQ CX;                                 \
	JNZ  loop;                               \
	RET

// Split and merge transpose 32 words at a time, 16 in each 128-bit lane.
// Interleaving the first half of the registers with the second rotates the
// bits of every byte's index left by one. An index is (word, byte), so four
// rounds make it (byte, word), and log2(word size) rounds turn it back.
#define ZIP(a, b, low, high) \
	VPUNPCKLBW b, a, low; \
	VPUNPCKHBW b, a, high

#define ZIP2_UP   ZIP(Y0, Y1, Y8, Y9)
#define ZIP2_DOWN ZIP(Y8, Y9, Y0, Y1)
#define ZIP4_UP   ZIP(Y0, Y2, Y8, Y9); ZIP(Y1, Y3, Y10, Y11)
#define ZIP4_DOWN ZIP(Y8, Y10, Y0, Y1); ZIP(Y9, Y11, Y2, Y3)
#define ZIP8_UP   ZIP(Y0, Y4, Y8, Y9); ZIP(Y1, Y5, Y10, Y11); ZIP(Y2, Y6, Y12, Y13); ZIP(Y3, Y7, Y14, Y15)
#define ZIP8_DOWN ZIP(Y8, Y12, Y0, Y1); ZIP(Y9, Y13, Y2, Y3); ZIP(Y10, Y14, Y4, Y5); ZIP(Y11, Y15, Y6, Y7)

// LOAD_WORDS loads and folds the kth 16 bytes of each half of the 32 words at
// SI. The bias is on the stack, because a round needs all the registers.
#define LOAD_WORDS(k, W, VADD, x, y) \
	VMOVDQU     (16*k)(SI), x;             \
	VINSERTI128 $1, (16*k+16*W)(SI), y, y; \
	VADD        (SP), y, y;                \
	VPXOR       (SP), y, y

#define STORE_WORDS(k, W, VSUB, x, y) \
	VPXOR        (SP), y, y;    \
	VSUB         (SP), y, y;    \
	VMOVDQU      x, (16*k)(SI); \
	VEXTRACTI128 $1, y, (16*k+16*W)(SI)

// These visit one plane after another, from AX in steps of BX.
#define STORE_PLANES(a, b) VMOVDQU a, (AX); VMOVDQU b, (AX)(BX*1); LEAQ (AX)(BX*2), AX
#define LOAD_PLANES(a, b)  VMOVDQU (AX), a; VMOVDQU (AX)(BX*1), b; LEAQ (AX)(BX*2), AX

#define NEXT_WORDS(loop, W) \
	ADDQ $(32*W), SI; \
	ADDQ $32, DI;     \
	MOVQ DI, AX;      \
	SUBQ $32, CX;     \
	JNZ  loop;        \
	VZEROUPPER;       \
	RET

// PACK and UNPACK handle the kth eight bytes at SI, whose marks are the low
// byte of DX. They move eight bytes of others, however few are marked. That
// stays in bounds, because R8, the count of others so far, never exceeds the
// position in the plane.
#define PACK(k) \
	MOVBLZX DX, AX;          \
	SHRL    $8, DX;          \
	VMOVQ   (8*k)(SI), X1;   \
	VMOVQ   (R9)(AX*8), X2;  \
	VPSHUFB X2, X1, X1;      \
	VMOVQ   X1, (DI)(R8*1);  \
	POPCNTL AX, AX;          \
	ADDQ    AX, R8

// The usual byte sits in the high half of the shuffled register.
#define UNPACK(k) \
	MOVBLZX DX, AX;             \
	SHRL    $8, DX;             \
	VMOVLPS (DI)(R8*1), X0, X1; \
	VMOVQ   (R9)(AX*8), X2;     \
	VPSHUFB X2, X1, X1;         \
	VMOVQ   X1, (8*k)(SI);      \
	POPCNTL AX, AX;             \
	ADDQ    AX, R8

// func copyStridedAsm(dst, src *byte, dstStep, srcStep, words, word int)
TEXT ·copyStridedAsm(SB), NOSPLIT, $0-48
	MOVQ dst+0(FP), DI
	MOVQ src+8(FP), SI
	MOVQ dstStep+16(FP), R8
	MOVQ srcStep+24(FP), R9
	MOVQ words+32(FP), CX
	MOVQ word+40(FP), DX
	BY_WORD
	COPY_STRIDED(word1, MOVBLZX, MOVB)
	COPY_STRIDED(word2, MOVWLZX, MOVW)
	COPY_STRIDED(word4, MOVL, MOVL)
	COPY_STRIDED(word8, MOVQ, MOVQ)

// func differenceAVX2(p, earlier *byte, size, word int)
TEXT ·differenceAVX2(SB), NOSPLIT, $0-32
	MOVQ p+0(FP), DI
	MOVQ earlier+8(FP), SI
	MOVQ size+16(FP), CX
	MOVQ word+24(FP), DX
	ADDQ CX, DI
	ADDQ CX, SI
	BY_WORD
	DIFFERENCE(word1, VPSUBB)
	DIFFERENCE(word2, VPSUBW)
	DIFFERENCE(word4, VPSUBD)
	DIFFERENCE(word8, VPSUBQ)

// func accumulateAVX2(p, earlier *byte, size, word int)
TEXT ·accumulateAVX2(SB), NOSPLIT, $0-32
	MOVQ p+0(FP), DI
	MOVQ earlier+8(FP), SI
	MOVQ size+16(FP), CX
	MOVQ word+24(FP), DX
	XORL AX, AX
	BY_WORD
	ACCUMULATE(word1, VPADDB)
	ACCUMULATE(word2, VPADDW)
	ACCUMULATE(word4, VPADDD)
	ACCUMULATE(word8, VPADDQ)

// func runningSumAsm(p *byte, lag, quads, word int)
TEXT ·runningSumAsm(SB), NOSPLIT, $0-32
	MOVQ p+0(FP), DI
	MOVQ lag+8(FP), R8
	MOVQ quads+16(FP), CX
	MOVQ word+24(FP), DX
	LEAQ (R8)(R8*2), R9
	BY_WORD
	RUNNING_SUM(word1, loop1, MOVB, ADDB)
	RUNNING_SUM(word2, loop2, MOVW, ADDW)
	RUNNING_SUM(word4, loop4, MOVL, ADDL)
	RUNNING_SUM(word8, loop8, MOVQ, ADDQ)

// func splitAVX2(planes, p *byte, stride, words, word int, bias byte)
TEXT ·splitAVX2(SB), NOSPLIT, $32-41
	MOVQ         planes+0(FP), DI
	MOVQ         p+8(FP), SI
	MOVQ         stride+16(FP), BX
	MOVQ         words+24(FP), CX
	MOVQ         word+32(FP), DX
	MOVBLZX      bias+40(FP), AX
	VMOVD        AX, X0
	VPBROADCASTB X0, Y0
	VMOVDQU      Y0, (SP)
	MOVQ         DI, AX
	BY_WORD

word2:
	LOAD_WORDS(0, 2, VPADDW, X0, Y0)
	LOAD_WORDS(1, 2, VPADDW, X1, Y1)
	ZIP2_UP; ZIP2_DOWN; ZIP2_UP; ZIP2_DOWN
	STORE_PLANES(Y0, Y1)
	NEXT_WORDS(word2, 2)

word4:
	LOAD_WORDS(0, 4, VPADDD, X0, Y0)
	LOAD_WORDS(1, 4, VPADDD, X1, Y1)
	LOAD_WORDS(2, 4, VPADDD, X2, Y2)
	LOAD_WORDS(3, 4, VPADDD, X3, Y3)
	ZIP4_UP; ZIP4_DOWN; ZIP4_UP; ZIP4_DOWN
	STORE_PLANES(Y0, Y1)
	STORE_PLANES(Y2, Y3)
	NEXT_WORDS(word4, 4)

word8:
	LOAD_WORDS(0, 8, VPADDQ, X0, Y0)
	LOAD_WORDS(1, 8, VPADDQ, X1, Y1)
	LOAD_WORDS(2, 8, VPADDQ, X2, Y2)
	LOAD_WORDS(3, 8, VPADDQ, X3, Y3)
	LOAD_WORDS(4, 8, VPADDQ, X4, Y4)
	LOAD_WORDS(5, 8, VPADDQ, X5, Y5)
	LOAD_WORDS(6, 8, VPADDQ, X6, Y6)
	LOAD_WORDS(7, 8, VPADDQ, X7, Y7)
	ZIP8_UP; ZIP8_DOWN; ZIP8_UP; ZIP8_DOWN
	STORE_PLANES(Y0, Y1)
	STORE_PLANES(Y2, Y3)
	STORE_PLANES(Y4, Y5)
	STORE_PLANES(Y6, Y7)
	NEXT_WORDS(word8, 8)

// func mergeAVX2(planes, p *byte, stride, words, word int, bias byte)
TEXT ·mergeAVX2(SB), NOSPLIT, $32-41
	MOVQ         planes+0(FP), DI
	MOVQ         p+8(FP), SI
	MOVQ         stride+16(FP), BX
	MOVQ         words+24(FP), CX
	MOVQ         word+32(FP), DX
	MOVBLZX      bias+40(FP), AX
	VMOVD        AX, X0
	VPBROADCASTB X0, Y0
	VMOVDQU      Y0, (SP)
	MOVQ         DI, AX
	BY_WORD

word2:
	LOAD_PLANES(Y8, Y9)
	ZIP2_DOWN
	STORE_WORDS(0, 2, VPSUBW, X0, Y0)
	STORE_WORDS(1, 2, VPSUBW, X1, Y1)
	NEXT_WORDS(word2, 2)

word4:
	LOAD_PLANES(Y0, Y1)
	LOAD_PLANES(Y2, Y3)
	ZIP4_UP; ZIP4_DOWN
	STORE_WORDS(0, 4, VPSUBD, X0, Y0)
	STORE_WORDS(1, 4, VPSUBD, X1, Y1)
	STORE_WORDS(2, 4, VPSUBD, X2, Y2)
	STORE_WORDS(3, 4, VPSUBD, X3, Y3)
	NEXT_WORDS(word4, 4)

word8:
	LOAD_PLANES(Y8, Y9)
	LOAD_PLANES(Y10, Y11)
	LOAD_PLANES(Y12, Y13)
	LOAD_PLANES(Y14, Y15)
	ZIP8_DOWN; ZIP8_UP; ZIP8_DOWN
	STORE_WORDS(0, 8, VPSUBQ, X0, Y0)
	STORE_WORDS(1, 8, VPSUBQ, X1, Y1)
	STORE_WORDS(2, 8, VPSUBQ, X2, Y2)
	STORE_WORDS(3, 8, VPSUBQ, X3, Y3)
	STORE_WORDS(4, 8, VPSUBQ, X4, Y4)
	STORE_WORDS(5, 8, VPSUBQ, X5, Y5)
	STORE_WORDS(6, 8, VPSUBQ, X6, Y6)
	STORE_WORDS(7, 8, VPSUBQ, X7, Y7)
	NEXT_WORDS(word8, 8)

// func packAVX2(bitmap, others, p *byte, size int, orders *byteOrders, usual byte) int
TEXT ·packAVX2(SB), NOSPLIT, $0-56
	MOVQ         bitmap+0(FP), BX
	MOVQ         others+8(FP), DI
	MOVQ         p+16(FP), SI
	MOVQ         size+24(FP), CX
	MOVQ         orders+32(FP), R9
	MOVBLZX      usual+40(FP), AX
	VMOVD        AX, X0
	VPBROADCASTB X0, Y0
	XORL         R8, R8
	PCALIGN      $32

loop:
	VPCMPEQB  (SI), Y0, Y1
	VPMOVMSKB Y1, DX
	XORL      $-1, DX
	MOVL      DX, (BX)
	JZ        next
	PACK(0); PACK(1); PACK(2); PACK(3)

next:
	ADDQ $4, BX
	ADDQ $32, SI
	SUBQ $32, CX
	JNZ  loop
	MOVQ R8, ret+48(FP)
	VZEROUPPER
	RET

// func unpackAVX2(bitmap, others, p *byte, size int, orders *byteOrders, usual byte) int
TEXT ·unpackAVX2(SB), NOSPLIT, $0-56
	MOVQ         bitmap+0(FP), BX
	MOVQ         others+8(FP), DI
	MOVQ         p+16(FP), SI
	MOVQ         size+24(FP), CX
	MOVQ         orders+32(FP), R9
	MOVBLZX      usual+40(FP), AX
	VMOVD        AX, X0
	VPBROADCASTB X0, Y0
	XORL         R8, R8
	PCALIGN      $32

loop:
	VMOVDQU Y0, (SI)
	MOVL    (BX), DX
	TESTL   DX, DX
	JZ      next
	UNPACK(0); UNPACK(1); UNPACK(2); UNPACK(3)

next:
	ADDQ $4, BX
	ADDQ $32, SI
	SUBQ $32, CX
	JNZ  loop
	MOVQ R8, ret+48(FP)
	VZEROUPPER
	RET

// PUT is bitstream.put, with pending in R8 and count in R9.
#define PUT(back) \
	MOVBLZX -back(SI)(CX*1), AX; \
	MOVQ    (BX)(AX*8), AX;      \
	SHRXQ   AX, R8, R8;          \
	ORQ     AX, R8;              \
	ADDL    AX, R9

// func emitBMI2(dst, src *byte, size int, codes *codeTable) (n int, pending, count uint64)
TEXT ·emitBMI2(SB), NOSPLIT, $0-56
	MOVQ    dst+0(FP), DI
	MOVQ    src+8(FP), SI
	MOVQ    size+16(FP), CX
	MOVQ    codes+24(FP), BX
	XORL    R8, R8
	XORL    R9, R9
	PCALIGN $32

loop:
	PUT(1); PUT(2); PUT(3); PUT(4)
	MOVL  R9, AX
	NEGL  AX
	SHRXQ AX, R8, AX
	MOVQ  AX, (DI)
	MOVL  R9, AX
	SHRL  $3, AX
	ANDL  $7, AX
	ADDQ  AX, DI
	ANDL  $7, R9
	SUBQ  $4, CX
	JNZ   loop
	SUBQ  dst+0(FP), DI
	MOVQ  DI, n+32(FP)
	MOVQ  R8, pending+40(FP)
	MOVQ  R9, count+48(FP)
	RET
