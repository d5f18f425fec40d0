//go:build !purego

package quantize

import "golang.org/x/sys/cpu"

// The assembly checks no bounds and needs a positive count, so the functions in this file check
// both for it. They leave the last few numbers to the portable loops, which define the results.

var useAVX2 = cpu.X86.HasAVX2

// roundVector returns the number of bytes that it has rounded.
func roundVector(dst, src []byte, width int, r *Rounder) int {
	size := len(src) &^ 31
	if !useAVX2 || size == 0 {
		return 0
	}
	_ = dst[size-1]
	roundAVX2(&dst[0], &src[0], size, width, r)
	return size
}

// widenVector returns the number of bytes to which it has extended the range of e.
func widenVector(e *Extent, data []byte, width int) int {
	size := len(data) &^ 63
	if !useAVX2 || size == 0 {
		return 0
	}
	var lows, highs [4]float64
	widenAVX2(&lows, &highs, &data[0], size, width)
	for i := range lows {
		e.low, e.high = min(e.low, lows[i]), max(e.high, highs[i])
	}
	return size
}

// numbersVector returns how many numbers it has stored.
func numbersVector(data []byte, multiples []int32, width int, g *Grid) int {
	n := len(data) / width &^ 7
	if !useAVX2 || n == 0 {
		return 0
	}
	_ = multiples[n-1]
	numbersAVX2(&data[0], &multiples[0], n, width, g)
	return n
}

// multiplesVector returns how many numbers it has looked at.
func multiplesVector(multiples []int32, found, data []byte, width int, g *Grid) int {
	n := len(data) / width &^ 7
	if !useAVX2 || n == 0 {
		return 0
	}
	_, _ = multiples[n-1], found[n/8-1]
	multiplesAVX2(&multiples[0], &found[0], &data[0], n, width, g)
	return n
}

//go:noescape
func roundAVX2(dst, src *byte, size, width int, r *Rounder)

//go:noescape
func widenAVX2(lows, highs *[4]float64, data *byte, size, width int)

//go:noescape
func numbersAVX2(data *byte, multiples *int32, n, width int, grid *Grid)

//go:noescape
func multiplesAVX2(multiples *int32, found, data *byte, n, width int, grid *Grid)
