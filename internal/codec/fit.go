package codec

import (
	"math"
	"math/bits"
	"slices"
)

// Rounding adds noise to a smooth field, and differences of a high order amplify that. A stencil
// that is fitted to the chunk by least squares averages as much as the noise calls for.
//
// Products are converted explicitly, which keeps the compiler from fusing them with sums, so that
// all processors choose the same stencils.

const (
	maxCandidates = 32
	mostTaps      = 16 // that the encoder uses
	maxPatience   = 4

	minSamples, maxSamples = 160, 512
	dotStep                = 8 // the length of a series is a multiple of this

	// A tap must save the bits that describe it, and for its time a share of what the cells cost.
	tapBits, tapShare = 24, 0.003
)

// A fit finds how to predict a volume from a sample of its cells.
type fit struct {
	result     stencils
	candidates []neighbour
	far        neighbour // how many planes and rows the candidates go back
	places     []int     // of the sample, in the column or in the sheet
	windows    [][maxRowOrder + 1]int32

	// series holds the values of each candidate in the sample, and last those to be predicted.
	series   []float64
	products [maxCandidates + 1][maxCandidates + 1]float64 // of each two series
}

// nominate sets the candidates: the cells straight behind in so many rows and planes and, with
// sideways, some beside the nearest of those.
func (f *fit) nominate(v *volume, limit int, sideways bool) {
	f.far, f.candidates = neighbour{planes: min(limit, v.planes/2), rows: min(limit, v.rows/2)}, slices.Grow(f.candidates[:0], maxCandidates+1)
	for z := range f.far.planes + 1 {
		for y := -1; y <= f.far.rows; y++ {
			side := max(margin-z-max(y, -y), 0)
			switch {
			case y < 0 && (z != 1 || !sideways || v.rows < 3), z == 0 && y == 0:
				continue
			case !sideways:
				side = 0
			case f.far.planes == 0:
				side++
			}
			for x := -side; x <= side; x++ {
				f.candidates = append(f.candidates, neighbour{z, y, x})
			}
		}
	}
}

func samplesFor(v *volume) int { return min(max(v.cells/64, minSamples), maxSamples) }

// sample sets the places to up to n cells that have all candidates, and have skip cells of their run
// before them. Place returns the position of a cell, and whether there is anything to learn from it.
func (f *fit) sample(v *volume, n, skip int, place func(row, x int) (int, bool)) {
	f.places = f.places[:0]
	for i := 0; i < 4*n && len(f.places) < n && len(v.runs) > 0; i++ {
		r := v.runs[probe(i, len(v.runs))]
		plane, y := v.position(int(r.row))
		if plane < f.far.planes || y < f.far.rows || y == v.rows-1 && v.rows > 2 || int(r.to-r.from) <= skip {
			continue
		}
		if at, ok := place(int(r.row), int(r.from)+skip+scatter(i, int(r.to-r.from)-skip)); ok {
			f.places = append(f.places, at)
		}
	}
}

// seriesOf returns the series of a candidate, or for len(f.candidates) the one to be predicted.
func (f *fit) seriesOf(i int) []float64 {
	n := (len(f.places) + dotStep - 1) &^ (dotStep - 1)
	return f.series[i*n:][:n]
}

// gather sets the series, which fill is given in turn, and their products.
func (f *fit) gather(fill func(series []float64, n neighbour)) {
	count := len(f.candidates) + 1
	resize(&f.series, count*(len(f.places)+dotStep))
	for i, n := range append(f.candidates, neighbour{}) {
		series := f.seriesOf(i)
		fill(series[:len(f.places)], n)
		clear(series[len(f.places):])
		for j := range i + 1 {
			f.products[i][j] = dot(series, f.seriesOf(j))
			f.products[j][i] = f.products[i][j]
		}
	}
}

// chooseOrder sets the order of the differences along the rows of v, by trying a small stencil with
// each. It returns the origin, which is a typical difference.
func (f *fit) chooseOrder(v *volume, multiples []int32, regular []byte) (origin int32) {
	f.nominate(v, 2, false)
	back := func(n neighbour) int { return (n.planes*v.rows + n.rows) * v.width }
	f.sample(v, samplesFor(v)/4, maxRowOrder, func(row, x int) (at int, varies bool) {
		const all = 1<<(maxRowOrder+1) - 1
		at = row*v.width + x
		for _, n := range f.candidates {
			if bitsAt(regular, at-back(n)-maxRowOrder)&all != all {
				return at, false
			}
			varies = varies || multiples[at-back(n)] != multiples[at]
		}
		return at, varies || multiples[at-maxRowOrder] != multiples[at]
	})
	v.order = 1
	if len(f.places) < dotStep {
		return 0
	}
	// Each place has a window of cells for each series, whose differences are taken in turn.
	f.windows = f.windows[:0]
	for _, n := range append(f.candidates, neighbour{}) {
		for _, at := range f.places {
			f.windows = append(f.windows, [maxRowOrder + 1]int32(multiples[at-back(n)-maxRowOrder:]))
		}
	}
	least := math.MaxInt
	for order := range maxRowOrder + 1 {
		var few [dotStep]int32
		for i, window := range f.windows[len(f.windows)-len(few):] {
			few[i] = window[maxRowOrder]
		}
		typical := int32(0)
		slices.Sort(few[:])
		if order == 0 || few[0] > 0 || few[len(few)-1] < 0 {
			typical = few[len(few)/2]
		}
		windows := f.windows
		f.gather(func(series []float64, _ neighbour) {
			for i := range series {
				w := &windows[i]
				series[i] = float64(w[3] - typical)
				w[3], w[2], w[1] = w[3]-w[2], w[2]-w[1], w[1]-w[0]
			}
			windows = windows[len(series):]
		})
		cost := f.cost(f.solve(func(neighbour) bool { return true }, v.cells, maxShift))
		if cost >= least && order > 1 {
			break
		}
		if cost < least {
			v.order, origin, least = order, typical, cost
		}
	}
	return origin
}

// cost returns about how many bits the sample's residuals take, in units of its own.
func (f *fit) cost(s solution) (cost int) {
	residuals := f.seriesOf(len(f.candidates))
	for k, candidate := range s.chosen[:s.taps] {
		factor := float64(s.factors[k]) / (1 << maxShift)
		for i, x := range f.seriesOf(candidate) {
			residuals[i] -= float64(factor * x)
		}
	}
	for _, r := range residuals {
		cost += int(math.Float32bits(float32(math.Abs(r)+1)) >> 16) // The bits grow as the logarithm does.
	}
	return cost
}

// stencils sets the result to those for a sheet.
func (f *fit) stencils(v *volume, sheet []int32) {
	s := &f.result
	f.nominate(v, reach, true)
	f.sample(v, samplesFor(v)*min(len(f.candidates), 1), v.order, func(row, x int) (at int, varies bool) {
		at = row*v.stride() + margin + x
		// To go by the entry itself would favour the ones that are hard to predict.
		for i := 0; i < len(f.candidates) && !varies; i += 3 {
			varies = sheet[at+int(v.offset(f.candidates[i]))] != 0
		}
		return at, varies
	})
	var largest uint32
	f.gather(func(series []float64, n neighbour) {
		offset := int(v.offset(n))
		for i, at := range f.places {
			series[i] = float64(sheet[at+offset])
		}
	})
	for _, at := range f.places {
		largest |= zigzag(sheet[at])
	}
	s.shift = min(max(31-bits.Len32(largest), 0), maxShift) // so that predictions do not overflow
	for class := range classes {
		s.neighbours[class], s.weights[class] = s.neighbours[class][:0], s.weights[class][:0]
		cells := v.rowsIn(class) * (v.cells / (v.rows * v.planes))
		if cells == 0 || len(f.places) < 2*dotStep {
			continue
		}
		best := f.solve(func(n neighbour) bool { return v.has(class, n) }, cells, s.shift)
		for k, candidate := range best.chosen[:best.taps] {
			s.add(v, class, f.candidates[candidate], best.factors[k])
		}
	}
}

// A solution is some of the candidates, with their factors.
type solution struct {
	taps    int
	chosen  [mostTaps]int
	factors [mostTaps]int32
}

// solve chooses among the allowed candidates for a stencil that will predict so many cells. It is a
// Cholesky factorization that takes the most useful candidate next, for as long as that pays.
func (f *fit) solve(allowed func(neighbour) bool, cells, shift int) (s solution) {
	target, samples := len(f.candidates), float64(len(f.places))
	// A candidate's variance and its covariance with the target are what the chosen ones leave of them.
	var variance, covariance [maxCandidates + 1]float64
	var lower [maxCandidates + 1][mostTaps]float64
	var buf [maxCandidates]int
	open := buf[:0]
	for i, n := range f.candidates {
		if allowed(n) {
			open = append(open, i)
			// The ridge keeps the factors small where candidates are all but the same.
			variance[i], covariance[i] = float64(f.products[i][i]*(1+1e-12))+1, f.products[i][target]
		}
	}
	// Removing a share of the error saves 0.72 bits a cell for each, and chance alone removes 1/samples.
	worthwhile := tapBits/float64(cells)/0.72 + 2/samples
	left := f.products[target][target] + samples/32 // Errors that small are rounded away.
	// Some candidates help only together, so the search goes on a little beyond the last that paid.
	patience, goal := min(cells/1024, maxPatience), left
	for k := 0; k < mostTaps && k <= s.taps+patience; k++ {
		best, gain := -1, 0.0
		for j, i := range open {
			if g := covariance[i] * covariance[i] / variance[i]; variance[i] > 0.5 && g > gain {
				best, gain = j, g
			}
		}
		if best < 0 {
			break
		}
		c := open[best]
		open, left = slices.Delete(open, best, best+1), left-gain
		_, log := math.Frexp(left / samples)
		bitsPerCell := max(float64(log)/2+2, 1)
		s.chosen[k], goal = c, goal/(1+worthwhile+float64(tapShare/0.72*bitsPerCell))
		if left < goal {
			s.taps, goal = k+1, left
		}
		lower[c][k] = math.Sqrt(variance[c])
		lower[target][k] = covariance[c] / lower[c][k]
		for _, i := range open {
			x := f.products[c][i]
			for m, l := range lower[c][:k] {
				x -= float64(l * lower[i][m])
			}
			x /= lower[c][k]
			lower[i][k], variance[i], covariance[i] = x, variance[i]-float64(x*x), covariance[i]-float64(x*lower[target][k])
		}
	}
	// Each factor is rounded at once, so that those found after it make up for its error.
	unit := float64(int(1) << shift)
	for k := s.taps - 1; k >= 0; k-- {
		x := float64(lower[target][k] * unit)
		for m := k + 1; m < s.taps; m++ {
			x -= float64(lower[s.chosen[m]][k] * float64(s.factors[m]))
		}
		s.factors[k] = int32(math.Round(min(max(x/lower[s.chosen[k]][k], -1<<24), 1<<24)))
	}
	return s
}

// dot returns the sum of the products of a and b, whose length is a multiple of dotStep.
func dot(a, b []float64) float64 {
	var s [dotStep]float64
	if !dotVector(&s, a, b) {
		for i := 0; i < len(a); i += dotStep {
			x, y := (*[dotStep]float64)(a[i:]), (*[dotStep]float64)(b[i:])
			s[0], s[1], s[2], s[3] = s[0]+float64(x[0]*y[0]), s[1]+float64(x[1]*y[1]), s[2]+float64(x[2]*y[2]), s[3]+float64(x[3]*y[3])
			s[4], s[5], s[6], s[7] = s[4]+float64(x[4]*y[4]), s[5]+float64(x[5]*y[5]), s[6]+float64(x[6]*y[6]), s[7]+float64(x[7]*y[7])
		}
	}
	return (s[0] + s[1]) + (s[2] + s[3]) + ((s[4] + s[5]) + (s[6] + s[7]))
}
