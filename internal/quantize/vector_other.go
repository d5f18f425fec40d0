//go:build !amd64 || purego

package quantize

// Without vector kernels, the portable loops do all the work.

func roundVector(_, _ []byte, _ int, _ *Rounder) int             { return 0 }
func widenVector(_ *Extent, _ []byte, _ int) int                 { return 0 }
func numbersVector(_ []byte, _ []int32, _ int, _ *Grid) int      { return 0 }
func multiplesVector(_ []int32, _, _ []byte, _ int, _ *Grid) int { return 0 }
