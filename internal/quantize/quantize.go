// Package quantize rounds floating-point numbers to multiples of a quantum, within an error bound.
// It is the only place where a variable with a tolerance loses accuracy: the codec that stores
// rounded numbers is lossless, like all others.
//
// What a number is rounded to depends on nothing but that number, the bound and the quantum, and
// a rounded number stays as it is. So neither the partition nor the layout changes the result, and
// saving it again adds no error.
//
// A save first takes a [Survey] of the variable, from which [Tolerance.Resolve] derives the bound
// and the quantum. A [Rounder] then rounds the elements as they are staged.
package quantize

import (
	"fmt"
	"math"

	"github.com/ckpt-go/ckpt/layout"
)

// Fill is the smallest magnitude of a fill value, such as the mark for land in an ocean model.
// Like NaN and the infinities, fill values are never rounded, and are no part of a range.
const Fill = 1e20

const (
	// quantumBits is the number of significant bits in a quantum. With so few, its multiples are
	// exact, and a range that changes a little between saves mostly keeps its quantum.
	quantumBits = 6
	// maxMultiple limits the multiples of a quantum to those that a float64 holds exactly.
	maxMultiple = 1 << (52 - quantumBits)
	// Between these limits, neither a quantum's inverse nor its multiples overflow.
	minQuantum, maxQuantum = 0x1p-1000, 0x1p70
)

// A Tolerance is the accuracy that a program asks for.
type Tolerance struct {
	Bound float64
	// Relative says that Bound is a share of the variable's range.
	Relative bool
}

// String describes tol for messages. It is also the same only for equal tolerances.
func (tol *Tolerance) String() string {
	switch {
	case tol == nil:
		return "no tolerance"
	case tol.Relative:
		return fmt.Sprint("a relative tolerance of ", tol.Bound)
	}
	return fmt.Sprint("a tolerance of ", tol.Bound)
}

// Check returns an error unless tol can apply to elements of type t.
func (tol Tolerance) Check(t *layout.Type) error {
	if !(tol.Bound > 0 && tol.Bound <= math.MaxFloat64) {
		return fmt.Errorf("a tolerance must be positive and finite, not %v", tol.Bound)
	}
	if len(Runs(t)) == 0 {
		return fmt.Errorf("%v holds no floating-point numbers to which a tolerance could apply", t)
	}
	return nil
}

// Resolve returns the absolute bound and the quantum for a variable of type t, given the extent of
// all its numbers. The quantum is 0 if the numbers are to stay exact.
func (tol Tolerance) Resolve(t *layout.Type, all Extent) (bound, quantum float64) {
	bound = tol.absolute(all)
	quantum = quantumFor(partBound(t, bound))
	switch {
	case !all.varies() || quantum == 0:
		return bound, 0
	case all.grain > bound:
		// These numbers are coarse already, as whole ones may be. Another grid would add digits.
		return bound, all.grain
	}
	return bound, quantum
}

func (tol Tolerance) absolute(e Extent) float64 {
	if tol.Relative {
		return min(tol.Bound*e.span(), math.MaxFloat64)
	}
	return tol.Bound
}

// quantumFor returns the largest quantum that keeps a bound, or 0 if the bound is too small for any.
func quantumFor(bound float64) float64 {
	if 2*bound < minQuantum {
		return 0
	}
	const spare = 1<<(53-quantumBits) - 1
	return math.Float64frombits(math.Float64bits(min(2*bound, maxQuantum)) &^ spare)
}

// partBound returns the bound for each floating-point number in t. That of a complex number is
// for its distance in the plane, so its two parts get less.
func partBound(t *layout.Type, bound float64) float64 {
	if holdsComplex(t) {
		return bound * 0.7071 // just under 1/√2
	}
	return bound
}

func holdsComplex(t *layout.Type) bool {
	for _, f := range t.Fields {
		if holdsComplex(f.Type) {
			return true
		}
	}
	return t.Class == layout.Complex || t.Class == layout.Vector && t.Len > 0 && holdsComplex(t.Elem)
}
