// Package layout describes boxes of global arrays, and the types of their elements. It needs
// neither MPI nor cgo. All its functions are local, which means that they involve no other rank.
package layout

import (
	"fmt"
	"slices"
	"strings"
)

// A Box is a rectangular block of a row-major array. Along each axis i, it covers Size[i] cells
// starting at Offset[i]. A box is empty if any of its sizes is zero.
type Box struct {
	Offset, Size []int
}

// Whole returns the box that covers an array of the given shape.
func Whole(shape []int) Box {
	return Box{Offset: make([]int, len(shape)), Size: slices.Clone(shape)}
}

// Len returns the number of cells in b.
func (b Box) Len() int {
	n := 1
	for _, size := range b.Size {
		n *= size
	}
	return n
}

// Overlaps reports whether b and c have a cell in common. Both must have the same number of axes.
func (b Box) Overlaps(c Box) bool {
	for i := range b.Size {
		if max(b.Offset[i], c.Offset[i]) >= min(b.Offset[i]+b.Size[i], c.Offset[i]+c.Size[i]) {
			return false
		}
	}
	return true
}

// Intersect returns the cells that b and c have in common. Both must have the same number of axes.
func (b Box) Intersect(c Box) Box {
	n := len(b.Size)
	ints := make([]int, 2*n)
	both := Box{Offset: ints[:n:n], Size: ints[n:]}
	for i := range n {
		both.Offset[i] = max(b.Offset[i], c.Offset[i])
		both.Size[i] = max(0, min(b.Offset[i]+b.Size[i], c.Offset[i]+c.Size[i])-both.Offset[i])
	}
	return both
}

// Within reports whether b has as many axes as shape, and lies inside an array of that shape.
func (b Box) Within(shape []int) bool {
	if len(b.Offset) != len(shape) || len(b.Size) != len(shape) {
		return false
	}
	for i, n := range shape {
		if b.Offset[i] < 0 || b.Size[i] < 0 || b.Offset[i] > n || b.Size[i] > n-b.Offset[i] {
			return false
		}
	}
	return true
}

// String formats b as half-open ranges, such as [0:8, 4:16].
func (b Box) String() string {
	if len(b.Offset) != len(b.Size) {
		return fmt.Sprintf("{offset %v, size %v}", b.Offset, b.Size)
	}
	ranges := make([]string, len(b.Size))
	for i := range ranges {
		ranges[i] = fmt.Sprintf("%d:%d", b.Offset[i], b.Offset[i]+b.Size[i])
	}
	return "[" + strings.Join(ranges, ", ") + "]"
}

// Split divides an array of the given shape into a grid of parts boxes, and returns the box with
// the number part, counting in row-major order. Typically, parts is the number of ranks and part
// is the caller's rank.
//
// The boxes are as close to cubes as the factors of parts allow. Their sizes along an axis differ
// by at most one, so a box is empty only if the axis has fewer cells than boxes. If part is
// outside [0, parts), Split returns an empty box.
func Split(shape []int, parts, part int) Box {
	b := Box{Offset: make([]int, len(shape)), Size: make([]int, len(shape))}
	if part < 0 || part >= parts {
		return b
	}
	for i, cuts := range slices.Backward(Grid(shape, parts)) {
		at := part % cuts
		part /= cuts
		each, spare := shape[i]/cuts, shape[i]%cuts
		b.Offset[i] = at*each + min(at, spare)
		b.Size[i] = each
		if at < spare {
			b.Size[i]++
		}
	}
	return b
}

// Grid returns the number of boxes along each axis when [Split] divides shape into parts boxes. A
// solver can use it to find the ranks of its neighbours.
func Grid(shape []int, parts int) []int {
	cuts := slices.Repeat([]int{1}, len(shape))
	if len(shape) == 0 {
		return cuts
	}
	for _, factor := range slices.Backward(primeFactors(parts)) {
		longest := 0
		for i := range shape {
			if float64(shape[i])/float64(cuts[i]) > float64(shape[longest])/float64(cuts[longest]) {
				longest = i
			}
		}
		cuts[longest] *= factor
	}
	return cuts
}

func primeFactors(n int) []int {
	var factors []int
	for p := 2; p*p <= n; p++ {
		for ; n%p == 0; n /= p {
			factors = append(factors, p)
		}
	}
	if n > 1 {
		factors = append(factors, n)
	}
	return factors
}
