package window

import (
	"slices"

	"github.com/ckpt-go/ckpt/layout"
)

// Tile returns the shape of the windows, of at most the given bytes, through
// which to read the same box of some arrays.
func Tile(box layout.Box, bytes int, arrays ...*Array) []int {
	var grains [][]int
	size := 1
	for _, a := range arrays {
		grains = append(grains, a.grain)
		size = max(size, a.Type.Size)
	}
	return bestTile(box.Size, max(bytes/size, 1), grains)
}

// bestTile grows a tile up to the given number of cells. Each step doubles the side
// that saves the most rereading of chunks.
func bestTile(size []int, cells int, grains [][]int) []int {
	tile := slices.Repeat([]int{1}, len(size))
	for {
		var best []int
		for i := range slices.Backward(size) {
			grown := slices.Clone(tile)
			grown[i] = min(2*tile[i], size[i], cells/(layout.Box{Size: tile}.Len()/tile[i]))
			if grown[i] > tile[i] && (best == nil || rereads(size, grown, grains) < rereads(size, best, grains)) {
				best = grown
			}
		}
		if best == nil {
			return tile
		}
		tile = best
	}
}

// rereads estimates how many windows a chunk meets, summed over the grains.
func rereads(size, tile []int, grains [][]int) (sum float64) {
	for _, grain := range grains {
		windows := 1.0
		for i, n := range tile {
			if n < size[i] {
				windows *= 1 + float64(max(min(grain[i], size[i])-1, 0))/float64(n)
			}
		}
		sum += windows
	}
	return sum
}
