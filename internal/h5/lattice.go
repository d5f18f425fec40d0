package h5

import (
	"iter"
	"slices"

	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/layout"
)

// The bytes in a chunk of a sparse array. Small ones waste little on the holes,
// but each has an entry in the index.
const (
	minSparseChunk = 512
	maxSparseChunk = 64 << 10
)

// A Lattice cuts an array into equal tiles, numbered in row-major order. Those
// at the far edges may reach outside it.
type Lattice struct{ Shape, Tile []int }

func (l Lattice) along(axis int) int { return (l.Shape[axis] + l.Tile[axis] - 1) / l.Tile[axis] }

// Cells returns the number of cells in a tile.
func (l Lattice) Cells() int { return layout.Box{Size: l.Tile}.Len() }

// Box returns the tile with the given number.
func (l Lattice) Box(number int) layout.Box {
	b := layout.Box{Offset: make([]int, len(l.Tile)), Size: l.Tile}
	for i := range slices.Backward(l.Tile) {
		b.Offset[i] = number % l.along(i) * l.Tile[i]
		number /= l.along(i)
	}
	return b
}

// Holding returns the number of the tile that holds the cell with the given
// row-major position.
func (l Lattice) Holding(cell int) (number int) {
	stride := 1
	for i, n := range slices.Backward(l.Shape) {
		number += cell % n / l.Tile[i] * stride
		cell, stride = cell/n, stride*l.along(i)
	}
	return number
}

// Touching yields the number of each tile that box overlaps, and the overlap.
func (l Lattice) Touching(box layout.Box) iter.Seq2[int, layout.Box] {
	return func(yield func(int, layout.Box) bool) {
		if box.Len() == 0 {
			return
		}
		hull := box.Intersect(box)
		for i, n := range l.Tile {
			hull.Offset[i] -= box.Offset[i] % n
			hull.Size[i] += box.Offset[i] % n
		}
		for tile := range grid.Tiles(hull, l.Tile) {
			number := 0
			for i, n := range l.Tile {
				number = number*l.along(i) + tile.Offset[i]/n
			}
			if !yield(number, tile.Intersect(box)) {
				return
			}
		}
	}
}

// Position returns the row-major number of the first cell of box within outer.
func Position(outer, box layout.Box) (cell int) {
	for i, n := range outer.Size {
		cell = cell*n + box.Offset[i] - outer.Offset[i]
	}
	return cell
}

// Run returns the number of cells of box that lie side by side within an array
// of the given shape.
func Run(shape []int, box layout.Box) int {
	cells := 1
	for i, n := range slices.Backward(box.Size) {
		if cells *= n; n != shape[i] {
			break
		}
	}
	return cells
}

// A Census counts the boxes of a sparse array and then, for each axis, adds up
// their sizes. Those of several ranks add up too.
type Census []int64

// Add counts a box.
func (c Census) Add(box layout.Box) {
	c[0]++
	for i, n := range box.Size {
		c[1+i] += int64(n)
	}
}

// Tile returns the shape of the array's chunks. It follows the mean box, so that
// equal blocks on a grid fill their chunks.
func (c Census) Tile(a *layout.Array) []int {
	mean := make([]int, len(a.Shape))
	for i := range mean {
		mean[i] = int(c[1+i] / max(c[0], 1))
	}
	if (layout.Box{Size: mean}).Len()*a.Type.Size < minSparseChunk {
		return grid.Brick(a.Shape, max(1, minSparseChunk/a.Type.Size), 1)
	}
	return grid.Brick(mean, max(1, maxSparseChunk/a.Type.Size), 1)
}
