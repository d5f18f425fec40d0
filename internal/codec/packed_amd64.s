//go:build !purego

#include "go_asm.h"
#include "textflag.h"

// These kernels pack or unpack four groups at a time. Y15 holds the current row, which belongs at
// DI, and DX counts the bits that each lane has put into it or taken from it. R9 points to the
// laneTable, BX to the widths, and SI to the words. CX counts the groups that are left.

#define SPLAT(VBROADCAST, value, x, y) MOVQ value, AX; VMOVQ AX, x; VBROADCAST x, y

// FLOATS makes each word of Y13 the sign bit, of Y12 the implicit one, and of Y11 the mask of the
// fraction. Y10 is zero.
#define FLOATS(VBROADCAST, last, fraction) \
	SPLAT(VBROADCAST, $(1<<last), X13, Y13);         \
	SPLAT(VBROADCAST, $(1<<fraction), X12, Y12);     \
	SPLAT(VBROADCAST, $((1<<fraction)-1), X11, Y11); \
	VPXOR Y10, Y10, Y10

// START loads the arguments that all kernels share, and compares the size of a word with eight.
#define START \
	MOVQ    t+0(FP), R9;       \
	MOVQ    row+8(FP), DI;     \
	MOVQ    widths+16(FP), BX; \
	MOVQ    p+24(FP), SI;      \
	MOVQ    groups+32(FP), CX; \
	MOVQ    filled+40(FP), DX; \
	VMOVDQU (DI), Y15;         \
	CMPQ    word+48(FP), $8

#define NEXT_GROUPS(loop) \
	SUBQ $-128, SI; \
	ADDQ $4, BX;    \
	SUBQ $4, CX;    \
	JNZ  loop

// SIGNED loads the kth group into y, and stores the bits that decide its width in used.
#define SIGNED(k, y, used, VADD) \
	VMOVDQU (32*k)(SI), y; \
	VADD    y, y, used;    \
	VPXOR   y, used, used

// RESTS is splitFixed for the kth group. It stores the fixed-point form R8 bytes from the group,
// and leaves the rests in y. Y14 holds the top exponent, and Y9 is all ones.
#define RESTS(k, y, fraction, VSUB, VEQ, VGT, VSRL, VSLLV, VSRLV) \
	VMOVDQU (32*k)(SI), Y6;       \
	VPANDN  Y6, Y13, y;           \
	VSRL    $fraction, y, Y7;     \
	VSUB    Y7, Y14, Y7;          \
	VPAND   Y11, Y6, Y8;          \
	VPOR    Y12, Y8, Y8;          \
	VSRLV   Y7, Y8, Y8;           \
	VGT     Y6, Y10, Y6;          \
	VPXOR   Y8, Y6, Y6;           \
	VMOVDQU Y6, (32*k)(SI)(R8*1); \
	VEQ     Y10, Y8, Y8;          \
	VPOR    Y8, Y7, Y7;           \
	VSLLV   Y7, Y9, Y7;           \
	VPANDN  y, Y7, y

#define RESTS4(k, y) RESTS(k, y, 23, VPSUBD, VPCMPEQD, VPCMPGTD, VPSRLD, VPSLLVD, VPSRLVD)
#define RESTS8(k, y) RESTS(k, y, 52, VPSUBQ, VPCMPEQQ, VPCMPGTQ, VPSRLQ, VPSLLVQ, VPSRLVQ)

// JOIN stores the OR of each half of a in the even quadwords of y, and that of b in the odd ones.
#define JOIN(a, b, y) VPUNPCKLQDQ b, a, Y8; VPUNPCKHQDQ b, a, y; VPOR Y8, y, y

// REDUCE4 and REDUCE8 store the OR of the words of each of four vectors on the stack, in a quadword each.
#define REDUCE(a, b, c, d) \
	JOIN(a, b, Y4);               \
	JOIN(c, d, Y6);               \
	VPERM2I128 $0x21, Y6, Y4, Y8; \
	VPBLENDD   $0xf0, Y6, Y4, Y4; \
	VPOR       Y8, Y4, Y4

#define REDUCE4(a, b, c, d) REDUCE(a, b, c, d); VPSRLQ $32, Y4, Y8; VPOR Y8, Y4, Y4; VMOVDQU Y4, (SP)
#define REDUCE8(a, b, c, d) REDUCE(a, b, c, d); VMOVDQU Y4, (SP)

// TRIM clears the bits of y that are beyond the width in AX. Rests have none, and use KEEP.
#define TRIM(y) VPBROADCASTQ laneTable_mask(R9)(AX*8), Y4; VPAND Y4, y, y
#define KEEP(y)

// PUT appends the kth group, which is in y. Every processor with BMI2 has LZCNT.
#define PUT(k, y, CLEAR, last, LZCNT, VSLL, VSRL) \
	LZCNT   (8*k)(SP), AX;                       \
	MOVBLZX laneTable_width(R9)(AX*1), AX;       \
	MOVB    AX, k(BX);                           \
	CLEAR(y);                                    \
	VSLL    laneTable_filled(R9)(DX*8), y, Y4;   \
	VSRL    laneTable_free(R9)(DX*8), y, y;      \
	VPOR    Y4, Y15, Y15;                        \
	VMOVDQU Y15, (DI);                           \
	ADDL    AX, DX;                              \
	ADDQ    laneTable_advance(R9)(DX*8), DI;     \
	VSRL    laneTable_empty(R9)(DX*8), Y15, Y15; \
	VPOR    y, Y15, Y15;                         \
	ANDL    $last, DX

#define PUT_GROUPS(CLEAR, last, LZCNT, VSLL, VSRL) \
	PUT(0, Y0, CLEAR, last, LZCNT, VSLL, VSRL); \
	PUT(1, Y1, CLEAR, last, LZCNT, VSLL, VSRL); \
	PUT(2, Y2, CLEAR, last, LZCNT, VSLL, VSRL); \
	PUT(3, Y3, CLEAR, last, LZCNT, VSLL, VSRL)

#define PACK_SIGNED(VADD) \
	SIGNED(0, Y0, Y4, VADD); \
	SIGNED(1, Y1, Y5, VADD); \
	SIGNED(2, Y2, Y6, VADD); \
	SIGNED(3, Y3, Y7, VADD)

// func packSignedAVX2(t *laneTable, row, widths, p *byte, groups, filled, word int) (advanced, left int)
TEXT ·packSignedAVX2(SB), NOSPLIT, $32-72
	START
	JEQ loop8

loop4:
	PACK_SIGNED(VPADDD)
	REDUCE4(Y4, Y5, Y6, Y7)
	PUT_GROUPS(TRIM, 31, LZCNTL, VPSLLD, VPSRLD)
	NEXT_GROUPS(loop4)
	JMP done

loop8:
	PACK_SIGNED(VPADDQ)
	REDUCE8(Y4, Y5, Y6, Y7)
	PUT_GROUPS(TRIM, 63, LZCNTQ, VPSLLQ, VPSRLQ)
	NEXT_GROUPS(loop8)

done:
	VMOVDQU Y15, (DI)
	SUBQ    row+8(FP), DI
	MOVQ    DI, advanced+56(FP)
	MOVQ    DX, left+64(FP)
	VZEROUPPER
	RET

// func packRestsAVX2(t *laneTable, row, widths, p *byte, groups, filled, word int, fixed *byte, top int) (advanced, left int)
TEXT ·packRestsAVX2(SB), NOSPLIT, $32-88
	MOVQ         fixed+56(FP), R8
	SUBQ         p+24(FP), R8
	VMOVQ        top+64(FP), X14
	VPCMPEQB     Y9, Y9, Y9
	START
	JEQ          word8
	VPBROADCASTD X14, Y14
	FLOATS(VPBROADCASTD, 31, 23)

loop4:
	RESTS4(0, Y0); RESTS4(1, Y1); RESTS4(2, Y2); RESTS4(3, Y3)
	REDUCE4(Y0, Y1, Y2, Y3)
	PUT_GROUPS(KEEP, 31, LZCNTL, VPSLLD, VPSRLD)
	NEXT_GROUPS(loop4)
	JMP done

word8:
	VPBROADCASTQ X14, Y14
	FLOATS(VPBROADCASTQ, 63, 52)

loop8:
	PREFETCHT0 1024(SI)
	PREFETCHT0 1088(SI)
	RESTS8(0, Y0); RESTS8(1, Y1); RESTS8(2, Y2); RESTS8(3, Y3)
	REDUCE8(Y0, Y1, Y2, Y3)
	PUT_GROUPS(KEEP, 63, LZCNTQ, VPSLLQ, VPSRLQ)
	NEXT_GROUPS(loop8)

done:
	VMOVDQU Y15, (DI)
	SUBQ    row+8(FP), DI
	MOVQ    DI, advanced+72(FP)
	MOVQ    DX, left+80(FP)
	VZEROUPPER
	RET

// TAKE stores the bits of the kth group in Y0, and its width in AX.
#define TAKE(k, last, VSLL, VSRL) \
	MOVBLZX k(BX), AX;                           \
	LEAL    (DX)(AX*1), R8;                      \
	ADDQ    laneTable_advance(R9)(R8*8), DI;     \
	VSRL    laneTable_filled(R9)(DX*8), Y15, Y0; \
	VMOVDQU (DI), Y15;                           \
	VSLL    laneTable_free(R9)(DX*8), Y15, Y1;   \
	VPOR    Y1, Y0, Y0;                          \
	TRIM(Y0);                                    \
	ANDL    $last, R8;                           \
	MOVL    R8, DX

#define TAKE4(k) TAKE(k, 31, VPSLLD, VPSRLD)
#define TAKE8(k) TAKE(k, 63, VPSLLQ, VPSRLQ)

// EXTEND extends the signs of Y0, and stores it as the kth group.
#define EXTEND(k, VSUB) \
	VPBROADCASTQ laneTable_sign(R9)(AX*8), Y1; \
	VPXOR        Y1, Y0, Y0;                   \
	VSUB         Y1, Y0, Y0;                   \
	VMOVDQU      Y0, (32*k)(SI)

// func unpackSignedAVX2(t *laneTable, row, widths, p *byte, groups, filled, word int) (advanced, left int)
TEXT ·unpackSignedAVX2(SB), NOSPLIT, $0-72
	START
	JEQ loop8

loop4:
	TAKE4(0); EXTEND(0, VPSUBD)
	TAKE4(1); EXTEND(1, VPSUBD)
	TAKE4(2); EXTEND(2, VPSUBD)
	TAKE4(3); EXTEND(3, VPSUBD)
	NEXT_GROUPS(loop4)
	JMP done

loop8:
	TAKE8(0); EXTEND(0, VPSUBQ)
	TAKE8(1); EXTEND(1, VPSUBQ)
	TAKE8(2); EXTEND(2, VPSUBQ)
	TAKE8(3); EXTEND(3, VPSUBQ)
	NEXT_GROUPS(loop8)

done:
	SUBQ row+8(FP), DI
	MOVQ DI, advanced+56(FP)
	MOVQ DX, left+64(FP)
	VZEROUPPER
	RET

// CONVERT stores the floating-point form of the magnitudes of Y2 in Y3. AVX2 cannot convert eight
// bytes, so each half becomes the fraction of a large power of two, which is then taken away.
#define CONVERT4 VCVTDQ2PS Y2, Y3
#define CONVERT8 \
	VPSRLQ   $32, Y2, Y3;       \
	VPOR     Y8, Y3, Y3;        \
	VSUBPD   Y9, Y3, Y3;        \
	VPBLENDD $0xaa, Y7, Y2, Y4; \
	VADDPD   Y4, Y3, Y3

// MERGE is mergeFixed for the kth group, whose rests are in Y0. Y14 holds the offset, and Y11 the
// mask of a magnitude.
#define MERGE(k, CONVERT, VADD, VEQ, VGT) \
	VMOVDQU (32*k)(SI), Y1; \
	VGT     Y1, Y10, Y2;    \
	VPXOR   Y1, Y2, Y2;     \
	VPAND   Y11, Y2, Y2;    \
	CONVERT;                \
	VADD    Y14, Y3, Y3;    \
	VEQ     Y10, Y2, Y2;    \
	VPANDN  Y3, Y2, Y3;     \
	VADD    Y0, Y3, Y3;     \
	VPAND   Y13, Y1, Y1;    \
	VPXOR   Y1, Y3, Y3;     \
	VMOVDQU Y3, (32*k)(SI)

#define MERGE4(k) TAKE4(k); MERGE(k, CONVERT4, VPADDD, VPCMPEQD, VPCMPGTD)
#define MERGE8(k) TAKE8(k); MERGE(k, CONVERT8, VPADDQ, VPCMPEQQ, VPCMPGTQ)

// func unpackRestsAVX2(t *laneTable, row, widths, p *byte, groups, filled, word int, offset uint64) (advanced, left int)
TEXT ·unpackRestsAVX2(SB), NOSPLIT, $0-80
	VMOVQ        offset+56(FP), X14
	START
	JEQ          word8
	VPBROADCASTD X14, Y14
	FLOATS(VPBROADCASTD, 31, 23)
	VPOR         Y12, Y11, Y11

loop4:
	MERGE4(0); MERGE4(1); MERGE4(2); MERGE4(3)
	NEXT_GROUPS(loop4)
	JMP done

word8:
	VPBROADCASTQ X14, Y14
	FLOATS(VPBROADCASTQ, 63, 52)
	VPOR         Y12, Y11, Y11
	SPLAT(VPBROADCASTQ, $0x4330000000000000, X7, Y7) // 2^52
	SPLAT(VPBROADCASTQ, $0x4530000000000000, X8, Y8) // 2^84
	SPLAT(VPBROADCASTQ, $0x4530000000100000, X9, Y9) // 2^84 + 2^52

loop8:
	MERGE8(0); MERGE8(1); MERGE8(2); MERGE8(3)
	NEXT_GROUPS(loop8)

done:
	SUBQ row+8(FP), DI
	MOVQ DI, advanced+64(FP)
	MOVQ DX, left+72(FP)
	VZEROUPPER
	RET
