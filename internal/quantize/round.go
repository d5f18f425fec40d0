package quantize

import (
	"math"

	"github.com/ckpt-go/ckpt/layout"
)

// A Rounder rounds the floating-point numbers in elements. It is safe for concurrent use.
type Rounder struct {
	floats floats
	grid   Grid
	// A number may be replaced if its magnitude is below the limit, and its error within the bound.
	limit64, bound64 float64
	limit32, bound32 float32
}

// NewRounder returns a Rounder for elements of type t, given the results of [Tolerance.Resolve].
// The quantum must not be 0.
func NewRounder(t *layout.Type, bound, quantum float64) *Rounder {
	r := &Rounder{floats: floats{t.Size, Runs(t)}, grid: NewGrid(quantum), bound64: partBound(t, bound)}
	r.limit64 = min(maxMultiple*quantum, Fill)
	switch {
	case quantum < minQuantum32: // No float32 is rounded.
	case quantum == powerOfTwo(quantum):
		// These multiples are exact, and every larger float32 is one.
		r.limit32 = float32(min(0x1p23*quantum, Fill))
	default:
		// A float32 of up to 2^22 quanta lies within a quarter of a quantum of the multiple that it
		// stands for, so it is not moved again. Larger numbers have few digits to lose.
		r.limit32 = float32(min(0x1p22*quantum, Fill))
	}
	r.bound32 = float32(min(r.bound64, Fill))
	if float64(r.bound32) > r.bound64 {
		r.bound32 = math.Nextafter32(r.bound32, 0)
	}
	return r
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
		round(view[float32](dst[done:]), view[float32](src[done:]), r.grid, r.limit32, r.bound32)
	} else {
		round(view[float64](dst[done:]), view[float64](src[done:]), r.grid, r.limit64, r.bound64)
	}
}

// round is where the guarantee is kept: it checks each number before it replaces it. Every
// comparison fails for NaN.
func round[F float](dst, src []F, g Grid, limit, bound F) {
	for i, x := range src {
		y := F(g.nearest(float64(x)) * g.quantum)
		if x != 0 && x < limit && x > -limit && x-y <= bound && y-x <= bound {
			x = y
		}
		dst[i] = x
	}
}
