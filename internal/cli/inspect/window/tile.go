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

// bestTile doubles the side that saves the most rereading, while it can.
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

// A tiling numbers the windows of a box in row-major order.
type tiling struct {
	box    layout.Box
	tile   []int
	counts layout.Box // of windows along each axis
}

func newTiling(box layout.Box, tile []int) tiling {
	counts := layout.Whole(box.Size)
	for i, n := range tile {
		counts.Size[i] = (box.Size[i] + n - 1) / n
	}
	return tiling{box, tile, counts}
}

func (t tiling) window(number int) layout.Box {
	at := Position(t.counts, number)
	for i := range at {
		at[i] = t.box.Offset[i] + at[i]*t.tile[i]
	}
	return layout.Box{Offset: at, Size: t.tile}.Intersect(t.box)
}

// meeting returns the numbers of the windows that overlap a box.
func (t tiling) meeting(box layout.Box) (numbers []int) {
	met := box.Intersect(t.box)
	if met.Len() == 0 {
		return nil
	}
	for i, n := range t.tile {
		first := met.Offset[i] - t.box.Offset[i]
		met.Offset[i], met.Size[i] = first/n, (first+met.Size[i]-1)/n-first/n+1
	}
	for i := range met.Len() {
		numbers = append(numbers, ordinal(t.counts, Position(met, i)))
	}
	return numbers
}

// Position returns the coordinates of the nth cell of a box, in row-major order.
func Position(box layout.Box, n int) []int {
	at := make([]int, len(box.Size))
	for i, size := range slices.Backward(box.Size) {
		at[i], n = box.Offset[i]+n%size, n/size
	}
	return at
}

// ordinal is the inverse of Position.
func ordinal(box layout.Box, at []int) (n int) {
	for i, size := range box.Size {
		n = n*size + at[i] - box.Offset[i]
	}
	return n
}
