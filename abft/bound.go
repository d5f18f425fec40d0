package abft

import "math"

// This file and panel.go follow the derivation in docs/abft.md. A conversion to
// float64 keeps the compiler from fusing a product into a compensated sum.

const (
	unit = 0x1p-53 // the largest relative error of one rounding
	// Terms whose magnitudes add up to no more than maxSize overflow in no order.
	maxSize = math.MaxFloat64 / 4
)

// tolerance returns how far rounding can move a checked sum of k products, as a
// share of the sum of their magnitudes. The product itself may lose k units, and
// the check 4. The last factor covers all terms of higher order.
func tolerance(k int) float64 { return float64(k+4) * unit * (1 + 0x1p-10) }

// A compensated sum keeps what each addition has rounded off, so that it rounds
// once in all, to first order. It is Sum2 of Ogita, Rump and Oishi.
type compensated struct{ high, low float64 }

func (c compensated) plus(x float64) compensated {
	sum := c.high + x
	part := sum - c.high
	return compensated{sum, c.low + ((c.high - (sum - part)) + (x - part))}
}

func (c compensated) value() float64 { return c.high + c.low }

// An element is what one row of a matrix times a vector must come to.
type element struct {
	sum   compensated
	size  float64 // the sum of the terms' magnitudes
	scale float64 // by which both are multiplied; below 1 if they might overflow
	terms int
}

func elementOf(row, x []float64) element {
	e := scaledElement(row, x, 1)
	if e.size > maxSize {
		return scaledElement(row, x, 0x1p-64)
	}
	return e
}

func scaledElement(row, x []float64, scale float64) element {
	var sum compensated
	var size float64
	for l, a := range row {
		term := float64(scale * a * x[l])
		sum = sum.plus(term)
		size += math.Abs(term)
	}
	return element{sum, size, scale, len(x)}
}

// admits reports whether rounding can explain the value y. It never admits NaN or an infinity.
func (e element) admits(y float64) bool {
	underflow := float64(2*e.terms) * math.SmallestNonzeroFloat64
	residual := e.sum.plus(float64(-e.scale * y)).value()
	return finite(e.size) && math.Abs(residual) <= tolerance(e.terms)*e.size+underflow
}

func finite(x float64) bool { return math.Abs(x) <= math.MaxFloat64 }
