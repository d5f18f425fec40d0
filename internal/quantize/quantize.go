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
	// minQuantum32 is the least whose multiples are not subnormal as float32.
	minQuantum32 = 0x1p-126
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
	part := partBound(t, bound)
	quantum = quantumFor(part)
	switch {
	case !all.varies() || quantum == 0:
		return bound, 0
	case all.grain > part:
		// These numbers are coarse already, as whole ones may be. Another grid would add digits.
		return bound, all.grain
	case all.magnitude() > safeMagnitude(t, part):
		// The multiples of a power of two are exact. A second save finds them coarse already.
		return bound, powerOfTwo(quantum)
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

// powerOfTwo returns the largest that does not exceed x.
func powerOfTwo(x float64) float64 { return math.Ldexp(1, math.Ilogb(x)) }

// safeMagnitude returns the magnitude up to which the usual quantum suits a type that is all float32.
// Beyond it, multiples lose digits in that type, and so many numbers miss the bound and stay as they are
// that they cost more than a finer grid. It is itself a multiple, so no number is rounded across it.
func safeMagnitude(t *layout.Type, bound float64) float64 {
	quantum, f := quantumFor(bound), floats{t.Size, Runs(t)}
	if f.dense() && f.runs[0].Width == 4 && quantum >= minQuantum32 {
		for ulp := powerOfTwo(quantum) / (1 << quantumBits); ulp < quantum/2; ulp *= 2 {
			if served := 2*math.Floor(bound/ulp) + 1; served*ulp < quantum { // by each multiple
				return float64(float32(math.Floor(ulp*0x1p23/quantum) * quantum))
			}
		}
	}
	return math.Inf(1)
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
