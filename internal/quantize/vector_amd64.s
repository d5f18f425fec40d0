//go:build !purego

#include "go_asm.h"
#include "textflag.h"

// All kernels compute on four float64 at a time, whatever the width of the numbers.

#define SPLAT(bits, x, y) MOVQ bits, AX; VMOVQ AX, x; VPBROADCASTQ x, y

// GRID loads the quantum into Y15, and its inverse into Y14.
#define GRID(p) VBROADCASTSD Grid_quantum(p), Y15; VBROADCASTSD Grid_inverse(p), Y14

// These comparisons fail for NaN.
#define DIFFERS $0x0c
#define BELOW $0x11
#define AT_MOST $0x12

// NEAREST replaces the numbers in x by the nearest on the grid, given the shifter in Y11.
#define NEAREST(x, y) VMULPD Y14, x, y; VADDPD Y11, y, y; VSUBPD Y11, y, y; VMULPD Y15, y, y

// REPLACE stores the numbers in Y0, or where that is allowed those in Y1. Y13 is the mask of a
// magnitude, Y10 the limit, Y9 the bound and Y8 zero.
#define REPLACE(VSUB, VCMP, VBLENDV) \
	VSUB    Y1, Y0, Y2; VPAND Y13, Y2, Y2; VCMP AT_MOST, Y9, Y2, Y2; \
	VPAND   Y13, Y0, Y3; VCMP BELOW, Y10, Y3, Y3; VPAND Y3, Y2, Y2;  \
	VCMP    DIFFERS, Y8, Y0, Y3; VPAND Y3, Y2, Y2;                   \
	VBLENDV Y2, Y1, Y0, Y0; VMOVDQU Y0, (DI)(DX*1);                  \
	PREFETCHT0 2048(SI)(DX*1); ADDQ $32, DX; CMPQ DX, CX

// func roundAVX2(dst, src *byte, size, width int, r *Rounder)
TEXT ·roundAVX2(SB), NOSPLIT, $0-40
	MOVQ         dst+0(FP), DI
	MOVQ         src+8(FP), SI
	MOVQ         size+16(FP), CX
	MOVQ         r+32(FP), BX
	LEAQ         Rounder_grid(BX), AX
	GRID(AX)
	SPLAT($0x4338000000000000, X11, Y11)
	VPXOR        Y8, Y8, Y8
	VPCMPEQD     Y13, Y13, Y13
	XORQ         DX, DX
	CMPQ         width+24(FP), $4
	JEQ          narrow
	VPSRLQ       $1, Y13, Y13
	VBROADCASTSD Rounder_limit64(BX), Y10
	VBROADCASTSD Rounder_bound64(BX), Y9

doubles:
	VMOVUPD (SI)(DX*1), Y0
	NEAREST(Y0, Y1)
	REPLACE(VSUBPD, VCMPPD, VBLENDVPD)
	JB      doubles
	VZEROUPPER
	RET

narrow:
	VPSRLD       $1, Y13, Y13
	VBROADCASTSS Rounder_limit32(BX), Y10
	VBROADCASTSS Rounder_bound32(BX), Y9

singles:
	VMOVUPS     (SI)(DX*1), Y0
	VCVTPS2PD   (SI)(DX*1), Y1
	VCVTPS2PD   16(SI)(DX*1), Y2
	NEAREST(Y1, Y1)
	NEAREST(Y2, Y2)
	VCVTPD2PSY  Y1, X1
	VCVTPD2PSY  Y2, X2
	VINSERTF128 $1, X2, Y1, Y1
	REPLACE(VSUBPS, VCMPPS, VBLENDVPS)
	JB          singles
	VZEROUPPER
	RET

// WIDEN turns the numbers in Y0 that are no part of a range into NaN, which then loses each comparison.
#define WIDEN(low, high) \
	VANDPD Y13, Y0, Y1; VCMPPD AT_MOST, Y1, Y12, Y1; VORPD Y1, Y0, Y0; \
	VMINPD low, Y0, low; VMAXPD high, Y0, high

// func widenAVX2(lows, highs *[4]float64, data *byte, size, width int)
TEXT ·widenAVX2(SB), NOSPLIT, $0-40
	MOVQ    data+16(FP), SI
	MOVQ    size+24(FP), CX
	ADDQ    SI, CX
	SPLAT($0x7fffffffffffffff, X13, Y13)
	SPLAT($0x4415af1d78b58c40, X12, Y12) // Fill
	VMOVUPD Y12, Y2
	VMOVUPD Y12, Y3
	VXORPD  Y4, Y4, Y4
	VSUBPD  Y12, Y4, Y4
	VMOVUPD Y4, Y5
	CMPQ    width+32(FP), $4
	JEQ     singles

doubles:
	VMOVUPD (SI), Y0
	WIDEN(Y2, Y4)
	VMOVUPD 32(SI), Y0
	WIDEN(Y3, Y5)
	ADDQ    $64, SI
	CMPQ    SI, CX
	JB      doubles
	JMP     done

singles:
	VCVTPS2PD (SI), Y0
	WIDEN(Y2, Y4)
	VCVTPS2PD 16(SI), Y0
	WIDEN(Y3, Y5)
	ADDQ      $32, SI
	CMPQ      SI, CX
	JB        singles

done:
	MOVQ    lows+0(FP), DI
	VMINPD  Y3, Y2, Y2
	VMOVUPD Y2, (DI)
	MOVQ    highs+8(FP), DI
	VMAXPD  Y5, Y4, Y4
	VMOVUPD Y4, (DI)
	VZEROUPPER
	RET

// func numbersAVX2(data *byte, multiples *int32, n, width int, grid *Grid)
TEXT ·numbersAVX2(SB), NOSPLIT, $0-40
	MOVQ data+0(FP), DI
	MOVQ multiples+8(FP), SI
	MOVQ n+16(FP), CX
	MOVQ grid+32(FP), BX
	GRID(BX)
	XORQ DX, DX
	CMPQ width+24(FP), $4
	JEQ  singles

doubles:
	VCVTDQ2PD (SI)(DX*4), Y0
	VMULPD    Y15, Y0, Y0
	VMOVUPD   Y0, (DI)(DX*8)
	ADDQ      $4, DX
	CMPQ      DX, CX
	JB        doubles
	VZEROUPPER
	RET

singles:
	VCVTDQ2PD  (SI)(DX*4), Y0
	VMULPD     Y15, Y0, Y0
	VCVTPD2PSY Y0, X0
	VMOVUPS    X0, (DI)(DX*4)
	ADDQ       $4, DX
	CMPQ       DX, CX
	JB         singles
	VZEROUPPER
	RET

// MULTIPLES stores the multiples of the numbers in x, and leaves in Y1 the numbers that they stand for.
#define MULTIPLES(x, at) \
	VMULPD Y14, x, Y1; VCVTPD2DQY Y1, X1; VMOVDQU X1, at(DI); \
	VCVTDQ2PD X1, Y1; VMULPD Y15, Y1, Y1

#define DOUBLES(k, mask) \
	VMOVUPD (32*k)(SI), Y0; MULTIPLES(Y0, (16*k)); \
	VPCMPEQQ Y0, Y1, Y1; VMOVMSKPD Y1, mask

#define SINGLES(k, mask) \
	VCVTPS2PD (16*k)(SI), Y0; MULTIPLES(Y0, (16*k)); \
	VCVTPD2PSY Y1, X1; VPCMPEQD (16*k)(SI), X1, X1; VMOVMSKPS X1, mask

#define NEXT_EIGHT(bytes, loop) \
	SHLL $4, DX; ORL DX, AX; MOVB AX, (R8); INCQ R8; \
	ADDQ $32, DI; ADDQ bytes, SI; SUBQ $8, CX; JNZ loop

// func multiplesAVX2(multiples *int32, found, data *byte, n, width int, grid *Grid)
TEXT ·multiplesAVX2(SB), NOSPLIT, $0-48
	MOVQ multiples+0(FP), DI
	MOVQ found+8(FP), R8
	MOVQ data+16(FP), SI
	MOVQ n+24(FP), CX
	MOVQ grid+40(FP), BX
	GRID(BX)
	CMPQ width+32(FP), $4
	JEQ  singles

doubles:
	DOUBLES(0, AX)
	DOUBLES(1, DX)
	NEXT_EIGHT($64, doubles)
	VZEROUPPER
	RET

singles:
	SINGLES(0, AX)
	SINGLES(1, DX)
	NEXT_EIGHT($32, singles)
	VZEROUPPER
	RET
