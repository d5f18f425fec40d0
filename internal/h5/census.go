package h5

import (
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/layout"
)

// The bytes in a chunk of a sparse array. Small ones waste little on the holes,
// but each has an entry in the index.
const (
	minSparseChunk = 512
	maxSparseChunk = 64 << 10
)

// A Census counts the boxes of a sparse array and then, for each axis, adds up
// their sizes. The censuses of several ranks combine by addition.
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
