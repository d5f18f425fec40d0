package export

import (
	"math"
	"slices"
	"strings"

	"github.com/ckpt-go/ckpt/internal/cli/window"
	"github.com/ckpt-go/ckpt/internal/errs"
)

// maxBins is the most bins along a side of a raster: about a pixel each.
const maxBins = 800

// A raster holds the means of a plane's cells in bins, row-major.
type raster struct {
	rows, cols int
	means      []float64 // NaN where no cell is finite
	counts     []int
	low, high  float64 // of the finite cells
}

func rasterize(s Selection, field string) (*raster, error) {
	if len(s.Axes) != 2 || s.Box.Len() == 0 {
		return nil, errs.Mismatch("a plot needs two axes with cells, but the selection of %q has shape %v; choose a plane with --slice", s.Name, s.shape())
	}
	leaf, err := findLeaf(s, field)
	if err != nil {
		return nil, err
	}
	shape := s.shape()
	r := &raster{rows: min(shape[0], maxBins), cols: min(shape[1], maxBins), low: math.Inf(1), high: math.Inf(-1)}
	r.means, r.counts = slices.Repeat([]float64{math.NaN()}, r.rows*r.cols), make([]int, r.rows*r.cols)
	// bin finds the bin of a window's ith cell along one of the two axes.
	bin := func(w *window.Window, side, i, bins int) int {
		axis := s.Axes[side]
		at := float64(w.Box.Offset[axis]+i-s.Box.Offset[axis]) + 0.5
		return min(int(at*float64(bins)/float64(shape[side])), bins-1)
	}
	return r, s.Each(s.Box, window.Tile(s.Box, window.Size, s.Array), func(w *window.Window) error {
		width := w.Box.Size[s.Axes[1]]
		for i := range w.Box.Size[s.Axes[0]] {
			row := bin(w, 0, i, r.rows)
			for j := range width {
				if n := i*width + j; w.Has(n) {
					r.add(row*r.cols+bin(w, 1, j, r.cols), leaf.Float(w.Cell(n)))
				}
			}
		}
		return nil
	})
}

func (r *raster) add(bin int, x float64) {
	if math.IsNaN(x) || math.IsInf(x, 0) {
		return
	}
	r.low, r.high = min(r.low, x), max(r.high, x)
	r.counts[bin]++
	if r.counts[bin] == 1 {
		r.means[bin] = x
		return
	}
	weight := 1 / float64(r.counts[bin])
	r.means[bin] += x*weight - r.means[bin]*weight // a sum could overflow
}

func findLeaf(s Selection, field string) (window.Leaf, error) {
	const listed = 12
	var names []string
	for _, l := range window.Leaves(s.Type) {
		name := l.Name(s.Type)
		if name == field {
			return l, nil
		}
		if name == "" {
			return l, errs.Mismatch("variable %q is %v, which has no fields", s.Name, s.Type)
		}
		if len(names) < listed {
			names = append(names, name)
		}
	}
	return window.Leaf{}, errs.Mismatch("choose a number in variable %q with --field, such as: %s", s.Name, strings.Join(names, ", "))
}
