package abft

import (
	"math"

	"gonum.org/v1/gonum/floats"
)

// panelRows is the number of rows that share two checksums. Fewer would tighten
// the bound in proportion, and cost in proportion.
const panelRows = 128

// A panel holds the checksums of rows [start, end) of a matrix A, which check
// those elements of y = A·x.
type panel struct {
	start, end int

	// weights[i] is the power of two that scales row i to a largest element near
	// 1, so that large rows do not hide the errors of small ones.
	weights []float64
	// These are sums of the weighted rows: as they are, each times its slope, and
	// in magnitude. Two errors can cancel in the first or the second, not in both.
	level, sloped, size []float64

	data              []float64 // the memory of all four
	hash, weightsHash uint64    // of data, and of that part of it
}

// slope returns a factor in (-1, 1) that no other row of a panel has.
func slope(i int) float64 { return float64(2*i+1-panelRows) * (1.0 / panelRows) }

func newPanel(a view, start int) (panel, error) {
	rows, k := a.dims()
	down, across := a.strides()
	p := panel{start: start, end: min(start+panelRows, rows)}
	p.data = make([]float64, 3*k+p.end-start)
	p.level, p.sloped, p.size, p.weights = p.data[:k], p.data[k:2*k], p.data[2*k:3*k], p.data[3*k:]

	// Magnitudes are ordered as their bits are, with NaN last.
	var largest [panelRows]uint64
	for l := range k {
		column := a.raw.Data[start*down+l*across:]
		for i := range p.weights {
			largest[i] = max(largest[i], math.Float64bits(column[i*down])&^(1<<63))
		}
	}
	for i := range p.weights {
		top := math.Float64frombits(largest[i])
		if !finite(top) {
			return panel{}, errOperandNotFinite
		}
		_, exp := math.Frexp(top)
		p.weights[i] = math.Ldexp(1, min(-exp, 1023))
	}

	for l := range k {
		column := a.raw.Data[start*down+l*across:]
		var level, sloped compensated
		var size float64
		for i, w := range p.weights {
			term := float64(w * column[i*down])
			level = level.plus(term)
			sloped = sloped.plus(float64(slope(i) * term))
			size += math.Abs(term)
		}
		p.level[l], p.sloped[l], p.size[l] = level.value(), sloped.value(), size
	}
	p.hash, p.weightsHash = hash(p.data), hash(p.weights)
	return p, nil
}

func (p *panel) intact() bool { return hash(p.data) == p.hash && hash(p.weights) == p.weightsHash }

// A verdict is what a panel's checksums say of a product.
type verdict int

const (
	right verdict = iota
	wrong
	undecided // the checksums are damaged, or would overflow or underflow
)

// judge checks the panel's elements of y, which should be A·x.
func (p *panel) judge(y, x []float64) verdict {
	y = y[p.start:p.end]
	if p.plainlyRight(y, x) {
		return right
	}
	if !p.intact() { // A size that has grown would excuse anything.
		return undecided
	}

	var level, sloped compensated
	var size, xSum, weightSum float64
	for l, v := range x {
		level = level.plus(float64(p.level[l] * v))
		sloped = sloped.plus(float64(p.sloped[l] * v))
		size += p.size[l] * math.Abs(v)
		xSum += math.Abs(v)
	}
	for i, w := range p.weights {
		term := float64(-w * y[i])
		level = level.plus(term)
		sloped = sloped.plus(float64(slope(i) * term))
		weightSum += w
	}

	// Each underflow loses up to 2⁻¹⁰⁷⁵. All of them must stay below 2⁻¹² units of size.
	underflows := float64(len(x))*(weightSum+1) + float64(2*len(y))*(xSum+1)
	if inRange := underflows*0x1p-1010 <= size && size <= maxSize; !inRange {
		return undecided
	}
	if bound := tolerance(len(x)) * size; math.Abs(level.value()) <= bound && math.Abs(sloped.value()) <= bound {
		return right
	}
	return wrong
}

// plainlyRight is a fast test that nearly all right products pass. It is stricter
// than judge's, since it takes the size of y for that of its terms.
func (p *panel) plainlyRight(y, x []float64) bool {
	var level, sloped, size float64
	for i, w := range p.weights {
		term := w * y[i]
		level += term
		sloped += slope(i) * term
		size += math.Abs(term)
	}
	bound := float64(len(x)) * unit * size
	// A flip in a weight could undo one in its element.
	return size <= maxSize && hash(p.weights) == p.weightsHash &&
		math.Abs(level-floats.Dot(p.level, x)) <= bound &&
		math.Abs(sloped-floats.Dot(p.sloped, x)) <= bound
}
