// Package abft multiplies Gonum's matrices under checksums, so that a flipped
// bit is detected and corrected instead of spoiling a result silently. This is
// algorithm-based fault tolerance.
//
// [Mul] is the product of two matrices. A [Matrix] keeps its checksums for many
// products with vectors. [Verify] and [Matrix.VerifyVec] check a product that
// was computed earlier, or by other code.
//
// Rounding never raises an alarm, whatever the order of summation, with or
// without fused multiply-add. An error that is as small as rounding could be
// may go unnoticed. The repository's docs/abft.md derives the bound between them.
//
// As in Gonum, the destination comes first, and an empty one is resized. Unlike
// Gonum, the package returns [mat.ErrShape] and [mat.ErrZeroLength], wrapped,
// and does not panic. It needs neither MPI nor package ckpt: all calls are local.
package abft
