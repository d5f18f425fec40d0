//go:build !purego

#include "go_asm.h"
#include "textflag.h"

// These kernels keep the parts in R8, the forms in R9, the tops in R10, the rows in R11 and the bit in
// DX. SI and BX point to the group and to its width, and CX counts the groups that are left. Each word
// of Y15 is 32.
#define START \
	MOVQ         p+0(FP), R8;               \
	MOVQ         groups_base+8(FP), SI;     \
	MOVQ         groups_len+16(FP), CX;     \
	MOVQ         forms+32(FP), R9;          \
	MOVQ         groupParts_widths(R8), BX; \
	MOVQ         groupParts_tops(R8), R10;  \
	MOVQ         groupParts_rows(R8), R11;  \
	MOVQ         groupParts_bit(R8), DX;    \
	MOVL         $32, AX;                   \
	VMOVD        AX, X15;                   \
	VPBROADCASTD X15, Y15

// FORM turns the width in AX into a pointer to its form, which has 64 bytes. It leaves the group's place
// in its stream in DI, and moves past it. The top bits are in R12, and their positions in Y12.
#define FORM \
	SHLQ    $6, AX;                        \
	ADDQ    R9, AX;                        \
	MOVL    groupForm_topBits(AX), R12;    \
	MOVL    groupForm_stream(AX), R13;     \
	MOVQ    groupParts_at(R8)(R13*8), DI;  \
	LEAQ    (DI)(R12*2), R14;              \
	MOVQ    R14, groupParts_at(R8)(R13*8); \
	ADDQ    R10, DI;                       \
	VMOVDQU groupForm_position(AX), Y12

// LANES leaves the current row in R14, the position in it in Y9, the rest of a lane in Y8, the number
// of low bits in Y11 and their mask in Y10. It then moves past them. Without any, it jumps to skip.
#define LANES(skip) \
	MOVL         groupForm_lowBits(AX), R13; TESTL R13, R13; JZ skip;  \
	VPBROADCASTD groupForm_lowBits(AX), Y11;                           \
	VPBROADCASTD groupForm_lowMask(AX), Y10;                           \
	MOVQ         DX, R14; ANDQ $-32, R14; LEAQ (R11)(R14*2), R14;      \
	MOVL         DX, AX; ANDL $31, AX; VMOVD AX, X9;                   \
	VPBROADCASTD X9, Y9; VPSUBD Y9, Y15, Y8;                           \
	ADDQ         R13, DX

#define NEXT_GROUP \
	ADDQ $64, SI; INCQ BX; DECQ CX; JNZ loop; \
	MOVQ DX, groupParts_bit(R8); VZEROUPPER; RET

// PUT_LOWS stores the low bits of the residuals in y, and leaves their tops there.
#define PUT_LOWS(y, at) \
	VPAND   y, Y10, Y3; VPSRLVD Y11, y, y;                         \
	VPSLLVD Y9, Y3, Y2; VPOR at(R14), Y2, Y2; VMOVDQU Y2, at(R14); \
	VPSRLVD Y8, Y3, Y3; VMOVDQU Y3, (64+at)(R14)

// func packGroupsAVX2(p *groupParts, groups [][16]uint32, forms *[33]groupForm)
TEXT ·packGroupsAVX2(SB), NOSPLIT, $0-40
	START

	// The widths come first, so that no later step has to wait for one.
	MOVQ SI, R12
	XORQ R13, R13

measure:
	VMOVDQU      (R12), Y2
	VPOR         32(R12), Y2, Y2
	VEXTRACTI128 $1, Y2, X3
	VPOR         X3, X2, X2
	VPSHUFD      $0x4e, X2, X3
	VPOR         X3, X2, X2
	VMOVQ        X2, AX
	RORXQ        $32, AX, DI
	ORL          DI, AX
	LEAQ         1(AX)(AX*1), AX
	BSRQ         AX, AX
	MOVB         AX, (BX)(R13*1)
	ADDQ         $64, R12
	INCQ         R13
	CMPQ         R13, CX
	JB           measure

loop:
	VMOVDQU (SI), Y0
	VMOVDQU 32(SI), Y1
	MOVBLZX (BX), AX
	FORM
	LANES(tops)
	PUT_LOWS(Y0, 0)
	PUT_LOWS(Y1, 32)

tops:
	VPSLLVD      Y12, Y0, Y2
	VPSLLVD      Y12, Y1, Y3
	VPUNPCKLDQ   Y3, Y2, Y4
	VPUNPCKHDQ   Y3, Y2, Y2
	VPOR         Y4, Y2, Y2
	VEXTRACTI128 $1, Y2, X3
	VPOR         X3, X2, X2
	VPSHUFD      $0x4e, X2, X3
	VPOR         X3, X2, X2
	VMOVD        X2, (DI)
	VPEXTRD      $1, X2, (DI)(R12*1)
	NEXT_GROUP

#define GET_TOPS(from, y) VPBROADCASTD from, y; VPSRLVD Y12, y, y; VPAND Y13, y, y

#define GET_LOWS(y, at) \
	VMOVDQU at(R14), Y2; VPSRLVD Y9, Y2, Y2;      \
	VMOVDQU (64+at)(R14), Y3; VPSLLVD Y8, Y3, Y3; \
	VPOR    Y3, Y2, Y2; VPAND Y10, Y2, Y2;        \
	VPSLLVD Y11, y, y; VPOR Y2, y, y

// func unpackGroupsAVX2(p *groupParts, groups [][16]uint32, forms *[33]groupForm)
TEXT ·unpackGroupsAVX2(SB), NOSPLIT, $0-40
	START

loop:
	MOVBLZX      (BX), AX
	FORM
	VPBROADCASTD groupForm_topMask(AX), Y13
	GET_TOPS((DI), Y0)
	GET_TOPS((DI)(R12*1), Y1)
	LANES(store)
	GET_LOWS(Y0, 0)
	GET_LOWS(Y1, 32)

store:
	VMOVDQU Y0, (SI)
	VMOVDQU Y1, 32(SI)
	NEXT_GROUP
