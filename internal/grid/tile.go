package grid

import (
	"iter"
	"slices"

	"github.com/ckpt-go/ckpt/layout"
)

// Slab returns the largest tile of at most cells cells that is one run of a
// row-major block of the given size. Such tiles are the fastest to copy.
func Slab(size []int, cells int) []int {
	tile := make([]int, len(size))
	for i, n := range slices.Backward(size) {
		tile[i] = max(1, min(n, cells))
		cells /= max(1, n)
	}
	return tile
}

// Brick returns a tile of at most cells cells that is close to a cube, with its
// last axis up to stretch times as long as the others. Bricks give a predictor
// neighbours along every axis, and a local change touches few of them.
func Brick(size []int, cells, stretch int) []int {
	if (layout.Box{Size: size}).Len() <= cells {
		return Slab(size, cells)
	}
	tile := slices.Repeat([]int{1}, len(size))
	last := len(size) - 1
	weighted := func(i int) int {
		if i == last {
			return tile[i]
		}
		return tile[i] * stretch
	}
	for volume := 1; ; {
		shortest := -1
		for i := last; i >= 0; i-- {
			if tile[i] < size[i] && (shortest < 0 || weighted(i) < weighted(shortest)) {
				shortest = i
			}
		}
		others := volume / tile[shortest]
		grown := min(2*tile[shortest], size[shortest], cells/others)
		if grown <= tile[shortest] {
			return tile
		}
		tile[shortest], volume = grown, others*grown
	}
}

// Tiles cuts box into tiles of the given size, in row-major order. Those at the
// far edges may be smaller.
func Tiles(box layout.Box, tile []int) iter.Seq[layout.Box] {
	return func(yield func(layout.Box) bool) {
		if box.Len() == 0 {
			return
		}
		at := layout.Box{Offset: slices.Clone(box.Offset), Size: tile}
		for yield(at.Intersect(box)) {
			i := len(tile) - 1
			for ; i >= 0 && at.Offset[i]+tile[i] >= box.Offset[i]+box.Size[i]; i-- {
				at.Offset[i] = box.Offset[i]
			}
			if i < 0 {
				return
			}
			at.Offset[i] += tile[i]
		}
	}
}
