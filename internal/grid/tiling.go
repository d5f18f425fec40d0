package grid

import (
	"iter"
	"slices"

	"github.com/ckpt-go/ckpt/layout"
)

// A Tiling cuts a region into equal tiles, and numbers them in row-major order.
// The tiles at the far edges may reach outside the region.
type Tiling struct {
	Region layout.Box
	Tile   []int // the size of a tile along each axis
}

// along returns the number of tiles along an axis.
func (t Tiling) along(axis int) int { return (t.Region.Size[axis] + t.Tile[axis] - 1) / t.Tile[axis] }

// Count returns the number of tiles.
func (t Tiling) Count() int {
	n := 1
	for i := range t.Tile {
		n *= t.along(i)
	}
	return n
}

// Cells returns the number of cells in a tile.
func (t Tiling) Cells() int { return layout.Box{Size: t.Tile}.Len() }

// Box returns the tile with the given number.
func (t Tiling) Box(number int) layout.Box {
	b := layout.Box{Offset: make([]int, len(t.Tile)), Size: t.Tile}
	for i := range slices.Backward(t.Tile) {
		b.Offset[i] = t.Region.Offset[i] + number%t.along(i)*t.Tile[i]
		number /= t.along(i)
	}
	return b
}

// Holding returns the number of the tile that holds the region's nth cell, in
// row-major order.
func (t Tiling) Holding(n int) (number int) {
	stride := 1
	for i, size := range slices.Backward(t.Region.Size) {
		number += n % size / t.Tile[i] * stride
		n, stride = n/size, stride*t.along(i)
	}
	return number
}

// Touching yields the number of each tile that box overlaps, and the overlap. The
// box must lie within the region.
func (t Tiling) Touching(box layout.Box) iter.Seq2[int, layout.Box] {
	return func(yield func(int, layout.Box) bool) {
		if box.Len() == 0 {
			return
		}
		hull := clone(box) // grows to start at the corner of a tile
		for i, n := range t.Tile {
			inset := (box.Offset[i] - t.Region.Offset[i]) % n
			hull.Offset[i] -= inset
			hull.Size[i] += inset
		}
		for tile := range Tiles(hull, t.Tile) {
			number := 0
			for i, n := range t.Tile {
				number = number*t.along(i) + (tile.Offset[i]-t.Region.Offset[i])/n
			}
			if !yield(number, tile.Intersect(box)) {
				return
			}
		}
	}
}

// Position returns the coordinates of the nth cell of a box, in row-major order.
func Position(box layout.Box, n int) []int {
	at := make([]int, len(box.Size))
	for i, size := range slices.Backward(box.Size) {
		at[i], n = box.Offset[i]+n%size, n/size
	}
	return at
}

// Ordinal is the inverse of Position.
func Ordinal(box layout.Box, at []int) (n int) {
	for i, size := range box.Size {
		n = n*size + at[i] - box.Offset[i]
	}
	return n
}

// RunLength returns how many cells of box lie side by side in a row-major array
// of the given shape.
func RunLength(shape []int, box layout.Box) int {
	cells := 1
	for i, n := range slices.Backward(box.Size) {
		cells *= n
		if n != shape[i] {
			break
		}
	}
	return cells
}
