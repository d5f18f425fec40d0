//go:build !purego

#include "textflag.h"

// The kernels for masks move the marked words of a vector together or apart with VPERMD, whose
// operand they look up at R9 by the marks in AX. A word of eight bytes counts as two of four, so it
// has two marks.
#define ORDER(y) VPMOVZXBD (R9)(AX*8), y

// PACK_WORDS appends to DI the words of the next vector at SI that differ from Y0. It sets the
// other words of Y2 to all ones.
#define PACK_WORDS(VEQ) \
	VMOVDQU   (SI), Y1;       \
	VEQ       Y0, Y1, Y2;     \
	VMOVMSKPS Y2, AX;         \
	XORL      $0xff, AX;      \
	ORDER(Y3);                \
	VPERMD    Y1, Y3, Y1;     \
	VMOVDQU   Y1, (DI);       \
	POPCNTL   AX, AX;         \
	LEAQ      (DI)(AX*4), DI; \
	ADDQ      $32, SI

// NEXT_GROUP stores the marks of eight words, whose complement is in DX.
#define NEXT_GROUP(loop) \
	NOTL DX;       \
	MOVB DX, (BX); \
	INCQ BX;       \
	DECQ CX;       \
	JNZ  loop

// func packWordsAVX2(bitmap, others, src *byte, groups, word int, usual uint64, orders *byteOrders) int
TEXT ·packWordsAVX2(SB), NOSPLIT, $0-64
	MOVQ         bitmap+0(FP), BX
	MOVQ         others+8(FP), DI
	MOVQ         src+16(FP), SI
	MOVQ         groups+24(FP), CX
	MOVQ         orders+48(FP), R9
	VMOVQ        usual+40(FP), X0
	CMPQ         word+32(FP), $8
	JEQ          word8
	VPBROADCASTD X0, Y0

loop4:
	PACK_WORDS(VPCMPEQD)
	VMOVMSKPS Y2, DX
	NEXT_GROUP(loop4)
	JMP  done

word8:
	VPBROADCASTQ X0, Y0

loop8:
	PACK_WORDS(VPCMPEQQ)
	VMOVMSKPD Y2, DX
	PACK_WORDS(VPCMPEQQ)
	VMOVMSKPD Y2, AX
	SHLL      $4, AX
	ORL       AX, DX
	NEXT_GROUP(loop8)

done:
	SUBQ others+8(FP), DI
	MOVQ DI, ret+56(FP)
	VZEROUPPER
	RET

// UNPACK_WORDS fills the vector before DI from the words before SI, and moves both back. An order
// of 8 stands for the usual word, which is in Y0.
#define UNPACK_WORDS \
	ORDER(Y2);                \
	POPCNTL   AX, AX;         \
	SHLL      $2, AX;         \
	SUBQ      AX, SI;         \
	VPERMD    (SI), Y2, Y1;   \
	VPSLLD    $28, Y2, Y2;    \
	VBLENDVPS Y2, Y0, Y1, Y1; \
	SUBQ      $32, DI;        \
	VMOVDQU   Y1, (DI)

// func unpackWordsAVX2(bitmap, p *byte, n, groups, word int, usual uint64, orders *byteOrders)
TEXT ·unpackWordsAVX2(SB), NOSPLIT, $0-56
	MOVQ         bitmap+0(FP), BX
	MOVQ         p+8(FP), SI
	MOVQ         groups+24(FP), CX
	MOVQ         word+32(FP), DX
	MOVQ         orders+48(FP), R9
	VMOVQ        usual+40(FP), X0
	MOVQ         CX, DI
	IMULQ        DX, DI
	LEAQ         (SI)(DI*8), DI
	ADDQ         n+16(FP), SI
	CMPQ         DX, $8
	JEQ          word8
	VPBROADCASTD X0, Y0

loop4:
	MOVBLZX -1(BX)(CX*1), AX
	UNPACK_WORDS
	DECQ    CX
	JNZ     loop4
	VZEROUPPER
	RET

word8:
	VPBROADCASTQ X0, Y0
	LEAQ         doubled<>(SB), R10

loop8:
	MOVBLZX -1(BX)(CX*1), DX
	MOVL    DX, AX
	SHRL    $4, AX
	MOVBLZX (R10)(AX*1), AX
	UNPACK_WORDS
	ANDL    $15, DX
	MOVBLZX (R10)(DX*1), AX
	UNPACK_WORDS
	DECQ    CX
	JNZ     loop8
	VZEROUPPER
	RET

// Byte i of this table is i with each bit doubled.
DATA  doubled<>+0(SB)/8, $0x3f3c33300f0c0300
DATA  doubled<>+8(SB)/8, $0xfffcf3f0cfccc3c0
GLOBL doubled<>(SB), RODATA|NOPTR, $16
