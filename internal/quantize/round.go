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
	copy(dst, src)
	for width, run := range r.floats.in(dst[:len(src)]) {
		if width == 4 {
			round(view[float32](run), r.grid, r.bound)
		} else {
			round(view[float64](run), r.grid, r.bound)
		}
	}
}

// round is where the guarantee is kept. It replaces a number only by one that is within the bound,
// and that it would not replace again. Every comparison fails for NaN.
func round[F Float](numbers []F, g Grid, bound float64) {
	for i, x := range numbers {
		k := g.nearest(float64(x))
		y := F(k * g.quantum)
		if x != 0 && math.Abs(float64(x)) < Fill && math.Abs(k) < maxMultiple &&
			math.Abs(float64(x-y)) <= bound && F(g.nearest(float64(y))*g.quantum) == y {
			numbers[i] = y
		}
	}
}

// A Grid is the multiples of a quantum.
type Grid struct{ quantum, inverse float64 }

// NewGrid returns the grid of a quantum, which is from minQuantum to maxQuantum.
func NewGrid(quantum float64) Grid { return Grid{quantum, 1 / quantum} }

// shifter is so large that adding it to a number leaves no room for a fraction.
const shifter = 3 << 51

// nearest returns how many quanta are nearest to x, if that is below 2^51. It is never -0. The
// conversion keeps the compiler from fusing two roundings into one on some processors.
func (g Grid) nearest(x float64) float64 { return float64(x*g.inverse) + shifter - shifter }
