//go:build !purego

#include "go_asm.h"
#include "textflag.h"

// These kernels keep the parts in R8, the forms in R9, the tops in R10, the rows in R11 and
// the bit in DX. SI and BX point to the group and to its width, and CX counts the groups that are left.
// Y15 is all ones, and Y14 holds the numbers from 0 to 7.
#define START \
	MOVQ      p+0(FP), R8;                  \
	MOVQ      groups_base+8(FP), SI;        \
	MOVQ      groups_len+16(FP), CX;        \
	MOVQ      forms+32(FP), R9;             \
	MOVQ      groupParts_widths(R8), BX;    \
	MOVQ      groupParts_tops(R8), R10;     \
	MOVQ      groupParts_rows(R8), R11;     \
	MOVQ      groupParts_bit(R8), DX;       \
	VPCMPEQD  Y15, Y15, Y15;                \
	MOVQ      $0x0706050403020100, AX;      \
	VMOVQ     AX, X14;                      \
	VPMOVZXBD X14, Y14

#define SPLAT(r, x, y) VMOVD r, x; VPBROADCASTD x, y

// FORM looks up the width in AX. It leaves the group's place in its stream in DI, and moves past it.
// The top bits are in R12 and Y13, and their positions in Y12. The low bits are in R13 and Y11, and
// Y10 masks them out.
#define FORM \
	MOVBLZX  groupForm_topBits(R9)(AX*4), R12;  \
	MOVBLZX  groupForm_lowBits(R9)(AX*4), R13;  \
	MOVBLZX  groupForm_stream(R9)(AX*4), AX;    \
	MOVQ     groupParts_at(R8)(AX*8), DI;       \
	LEAQ     (DI)(R12*2), R14;                  \
	MOVQ     R14, groupParts_at(R8)(AX*8);      \
	ADDQ     R10, DI;                           \
	SPLAT(R12, X13, Y13);                       \
	VPMULLW  Y14, Y13, Y12;                     \
	SPLAT(R13, X11, Y11);                       \
	VPSLLVD  Y11, Y15, Y10

// LANES leaves the current row in DI, the position in it in Y9 and the rest of a lane in Y8. It then
// moves past the group's low bits.
#define LANES \
	MOVQ DX, DI; SHRQ $5, DI; SHLQ $6, DI; ADDQ R11, DI; \
	MOVL DX, AX; ANDL $31, AX; SPLAT(AX, X9, Y9);        \
	NEGL AX; ADDL $32, AX; SPLAT(AX, X8, Y8);            \
	ADDQ R13, DX

#define NEXT_GROUP \
	ADDQ $64, SI; INCQ BX; DECQ CX; JNZ loop; \
	MOVQ DX, groupParts_bit(R8); VZEROUPPER; RET

#define PUT_LOWS(y, at) \
	VPANDN  y, Y10, y;                                          \
	VPSLLVD Y9, y, Y2; VPOR at(DI), Y2, Y2; VMOVDQU Y2, at(DI); \
	VPSRLVD Y8, y, y; VMOVDQU y, (64+at)(DI)

// func packGroupsAVX2(p *groupParts, groups [][16]uint32, forms *[33]groupForm)
TEXT ·packGroupsAVX2(SB), NOSPLIT, $0-40
	START

loop:
	VMOVDQU      (SI), Y0
	VMOVDQU      32(SI), Y1
	VPOR         Y0, Y1, Y2
	VEXTRACTI128 $1, Y2, X3
	VPOR         X3, X2, X2
	VPSHUFD      $0x4e, X2, X3
	VPOR         X3, X2, X2
	VMOVQ        X2, AX
	RORXQ        $32, AX, DI
	ORL          DI, AX
	LEAQ         1(AX)(AX*1), AX
	BSRQ         AX, AX
	MOVB         AX, (BX)
	FORM
	VPSRLVD      Y11, Y0, Y2
	VPSRLVD      Y11, Y1, Y3
	VPSLLVD      Y12, Y2, Y2
	VPSLLVD      Y12, Y3, Y3
	VPUNPCKLDQ   Y3, Y2, Y4
	VPUNPCKHDQ   Y3, Y2, Y2
	VPOR         Y4, Y2, Y2
	VEXTRACTI128 $1, Y2, X3
	VPOR         X3, X2, X2
	VPSHUFD      $0x4e, X2, X3
	VPOR         X3, X2, X2
	VMOVD        X2, (DI)
	VPEXTRD      $1, X2, (DI)(R12*1)
	LANES
	PUT_LOWS(Y0, 0)
	PUT_LOWS(Y1, 32)
	NEXT_GROUP

#define GET_TOPS(from, y) VPBROADCASTD from, y; VPSRLVD Y12, y, y; VPANDN y, Y13, y; VPSLLVD Y11, y, y

#define GET_LOWS(y, at) \
	VMOVDQU at(DI), Y2; VPSRLVD Y9, Y2, Y2;            \
	VMOVDQU (64+at)(DI), Y3; VPSLLVD Y8, Y3, Y3;       \
	VPOR    Y3, Y2, Y2; VPANDN Y2, Y10, Y2;            \
	VPOR    Y2, y, y; VMOVDQU y, at(SI)

// func unpackGroupsAVX2(p *groupParts, groups [][16]uint32, forms *[33]groupForm)
TEXT ·unpackGroupsAVX2(SB), NOSPLIT, $0-40
	START

loop:
	MOVBLZX (BX), AX
	FORM
	VPSLLVD Y13, Y15, Y13
	GET_TOPS((DI), Y0)
	GET_TOPS((DI)(R12*1), Y1)
	LANES
	GET_LOWS(Y0, 0)
	GET_LOWS(Y1, 32)
	NEXT_GROUP
