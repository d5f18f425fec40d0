package quantize

import (
	"math"

	"github.com/ckpt-go/ckpt/layout"
)

// A Rounder rounds the floating-point numbers in elements. It is safe for concurrent use.
type Rounder struct {
	floats floats
	grid   Grid
	bound  float64
}

// NewRounder returns a Rounder for elements of type t, given the results of [Tolerance.Resolve].
// The quantum must not be 0.
func NewRounder(t *layout.Type, bound, quantum float64) *Rounder {
	return &Rounder{floats{t.Size, Runs(t)}, NewGrid(quantum), partBound(t, bound)}
}

// Round copies the elements of src to dst, and rounds their numbers on the way.
func (r *Rounder) Round(dst, src []byte) {
	if r.floats.dense() {
		r.roundRun(dst, src, r.floats.runs[0].Width)
		return
	}
	for width, run := range r.floats.in(dst[:copy(dst, src)]) {
		r.roundRun(run, run, width)
	}
}

func (r *Rounder) roundRun(dst, src []byte, width int) {
	done := roundVector(dst, src, width, r)
	if width == 4 {
		round(view[float32](dst[done:]), view[float32](src[done:]), r.grid, r.bound)
	} else {
		round(view[float64](dst[done:]), view[float64](src[done:]), r.grid, r.bound)
	}
}

// round is where the guarantee is kept. It replaces a number only by one that is within the bound,
// and that it would not replace again. Every comparison fails for NaN.
func round[F float](dst, src []F, g Grid, bound float64) {
	for i, x := range src {
		k := g.nearest(float64(x))
		y := F(k * g.quantum)
		if x != 0 && math.Abs(float64(x)) < Fill && math.Abs(k) < maxMultiple &&
			math.Abs(float64(x-y)) <= bound && F(g.nearest(float64(y))*g.quantum) == y {
			x = y
		}
		dst[i] = x
	}
}
