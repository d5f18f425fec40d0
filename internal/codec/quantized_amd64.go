//go:build !purego

package codec

import (
	"slices"
	"unsafe"
)

// These functions do all of their kernel's work, or return false. The assembly checks no bounds.
// They check those that follow from their arguments, and rely on volume.has for a stencil's offsets.

// What weighAVX2 does with the sums.
const (
	storeSums = iota
	foldSums
	unfoldSums
)

func weighVector(dst, src []int32, at, n int, weights []weight, bias int32) bool {
	if useAVX2 {
		_, _ = dst[n+overshoot-1], src[at+n+overshoot-1]
		weighAVX2(unsafe.Pointer(&dst[0]), &src[at], n, weights, bias, 0, storeSums)
	}
	return useAVX2
}

func foldVector(residuals []uint32, sheet []int32, at, n int, weights []weight, shift int) bool {
	return predictVector(residuals, sheet, at, n, weights, shift, foldSums)
}

func unfoldVector(residuals []uint32, sheet []int32, at, n int, weights []weight, shift int) bool {
	return predictVector(residuals, sheet, at, n, weights, shift, unfoldSums)
}

func predictVector(residuals []uint32, sheet []int32, at, n int, weights []weight, shift, use int) bool {
	if useAVX2 {
		_, _ = residuals[n+overshoot-1], sheet[at+n+overshoot-1]
		weighAVX2(unsafe.Pointer(&residuals[0]), &sheet[at], n, weights, 1<<shift>>1, shift, use)
	}
	return useAVX2
}

func addUpVector(p []int32, n int) bool {
	if useAVX2 {
		_ = p[n+overshoot-1]
		addUpAVX2(&p[0], n)
	}
	return useAVX2
}

func dotVector(sums *[dotStep]float64, a, b []float64) bool {
	if useAVX2 && len(a) > 0 {
		_ = b[len(a)-1]
		dotAVX2(sums, &a[0], &b[0], len(a))
	}
	return useAVX2
}

func packGroupsVector(p *groupParts, groups [][groupSize]uint32) bool {
	if useAVX2 {
		_, _ = p.widths[len(groups)-1], p.rows[len(groups)+1]
		// The kernel reads each group twice, so it gets a tile at a time.
		widths := p.widths
		for tile := range slices.Chunk(groups, tileBytes/(4*groupSize)) {
			packGroupsAVX2(p, tile, &groupForms)
			p.widths = p.widths[len(tile):]
		}
		p.widths = widths
	}
	return useAVX2
}

func unpackGroupsVector(p *groupParts, groups [][groupSize]uint32) bool {
	if useAVX2 {
		_ = p.widths[len(groups)-1]
		unpackGroupsAVX2(p, groups, &groupForms)
	}
	return useAVX2
}

//go:noescape
func weighAVX2(other unsafe.Pointer, p *int32, n int, weights []weight, bias int32, shift, use int)

//go:noescape
func addUpAVX2(p *int32, n int)

//go:noescape
func dotAVX2(sums *[dotStep]float64, a, b *float64, n int)

//go:noescape
func packGroupsAVX2(p *groupParts, groups [][groupSize]uint32, forms *[33]groupForm)

//go:noescape
func unpackGroupsAVX2(p *groupParts, groups [][groupSize]uint32, forms *[33]groupForm)
