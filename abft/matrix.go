package abft

import (
	"fmt"
	"slices"

	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/mat"
)

// A Matrix is a matrix with checksums, for many products with vectors. The
// checksums also guard the matrix itself while it rests between them.
//
// Its methods may repair it, so it serves one goroutine at a time.
type Matrix struct {
	a      view
	panels []panel
	parity *parity
}

// NewMatrix computes the checksums of a. If a is a [mat.Dense], or a slice or
// transpose of one, the Matrix shares its memory, and takes any later change for
// corruption: call NewMatrix again after changing it. Other types are copied to
// a dense matrix. NaN or an infinity in a is [ErrNotFinite].
func NewMatrix(a mat.Matrix) (*Matrix, error) {
	v, err := viewOf(a)
	if err != nil {
		return nil, err
	}
	return newMatrix(v)
}

func newMatrix(a view) (*Matrix, error) {
	rows, cols := a.dims()
	m := &Matrix{a: a, parity: newParity(a), panels: make([]panel, (rows+panelRows-1)/panelRows)}
	err := inParallel(len(m.panels), panelRows*cols, func(from, to int) (err error) {
		for i := from; i < to && err == nil; i++ {
			m.panels[i], err = newPanel(a, i*panelRows)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return m, nil
}

// MulVec sets dst to the product of m and x, and verifies it as [Matrix.VerifyVec]
// does. An empty dst is resized. It may share memory with x, but not with m.
func (m *Matrix) MulVec(dst *mat.VecDense, x mat.Vector) (Repairs, error) {
	if dst != nil && dst.IsEmpty() && m.made() {
		in, err := viewOf(x)
		if err != nil {
			return Repairs{}, err
		}
		rows, _, err := productDims(m.a, in)
		if err != nil {
			return Repairs{}, err
		}
		dst.ReuseAsVec(rows)
	}
	out, in, err := m.views(dst, x)
	if err != nil {
		return Repairs{}, err
	}
	if out.overlaps(in) {
		in = in.clone()
	}
	return onVectors(out, in, func(y, x []float64) (Repairs, error) {
		m.multiply(y, x)
		return m.verify(y, x)
	})
}

// VerifyVec checks that y is the product of m and x, up to rounding, and
// recomputes each element that is not. If it finds an error, it first calls
// [Matrix.Scrub], in case the cause lies in m. It takes x as it finds it: if
// that has changed, y changes with it. Y must share no memory with m or x.
func (m *Matrix) VerifyVec(y *mat.VecDense, x mat.Vector) (Repairs, error) {
	out, in, err := m.views(y, x)
	if err != nil {
		return Repairs{}, err
	}
	if out.overlaps(in) {
		return Repairs{}, errOverlap
	}
	return onVectors(out, in, m.verify)
}

// Scrub finds any change to the matrix or its checksums, even one too small to
// show in a product. It undoes, bit for bit, any damage within one row as that
// lies in memory. Damage to several rows is [ErrCorrupt].
func (m *Matrix) Scrub() (Repairs, error) {
	if !m.made() {
		return Repairs{}, errNoMatrix
	}
	var done Repairs
	err := m.scrub(&done)
	return done, err
}

func (m *Matrix) made() bool { return m != nil && m.panels != nil }

// views checks the arguments of a product.
func (m *Matrix) views(y *mat.VecDense, x mat.Vector) (out, in view, err error) {
	if !m.made() {
		return out, in, errNoMatrix
	}
	if out, in, err = viewsOf(y, x); err != nil {
		return out, in, err
	}
	if out.overlaps(m.a) {
		return out, in, errOverlap
	}
	return out, in, fit(out, m.a, in)
}

// onVectors calls f with two columns as slices, and stores in out what f leaves in y.
func onVectors(out, in view, f func(y, x []float64) (Repairs, error)) (Repairs, error) {
	var yCopy, xCopy []float64
	done, err := f(out.transpose().row(0, &yCopy), in.transpose().row(0, &xCopy))
	for i, v := range yCopy {
		out.stored(i)[0] = v
	}
	return done, err
}

func (m *Matrix) multiply(y, x []float64) {
	blas64.Gemv(m.a.op(), 1, m.a.raw, contiguous(x), 0, contiguous(y))
}

func (m *Matrix) verify(y, x []float64) (done Repairs, err error) {
	if m.passes(y, x) {
		return done, nil
	}
	if err := m.scrub(&done); err != nil {
		return done, err
	}
	err = m.correct(y, x, &done)
	return done, err
}

// passes reports whether the checksums vouch for y. It changes nothing.
func (m *Matrix) passes(y, x []float64) bool {
	for i := range m.panels {
		if m.panels[i].judge(y, x) != right {
			return false
		}
	}
	return true
}

func (m *Matrix) scrub(done *Repairs) (err error) {
	if err := m.parity.scrub(done); err != nil {
		return err
	}
	for i := range m.panels {
		if m.panels[i].intact() {
			continue
		}
		if m.panels[i], err = newPanel(m.a, i*panelRows); err != nil {
			return err
		}
		done.Checksums++
	}
	return nil
}

// correct finds and recomputes the wrong elements of y. The matrix has been scrubbed.
func (m *Matrix) correct(y, x []float64, done *Repairs) error {
	if slices.ContainsFunc(x, func(v float64) bool { return !finite(v) }) {
		return errOperandNotFinite
	}
	// New values come from the call that computes a whole product, so that they
	// have the bits that the product would have had.
	var again, buf []float64
	recomputed := func(i int) float64 {
		if again == nil {
			again = make([]float64, len(y))
			m.multiply(again, x)
		}
		return again[i]
	}

	for n := range m.panels {
		p := &m.panels[n]
		if p.judge(y, x) == right {
			continue
		}
		for i := p.start; i < p.end; i++ {
			switch e := elementOf(m.a.row(i, &buf), x); {
			case e.admits(y[i]):
			case e.admits(recomputed(i)):
				y[i] = recomputed(i)
				done.Product++
			case e.scale < 1 && !finite(recomputed(i)):
				return fmt.Errorf("%w: the product overflows", ErrNotFinite)
			default:
				return fmt.Errorf("%w: an element is wrong again when it is recomputed", ErrCorrupt)
			}
		}
		if p.judge(y, x) != wrong {
			continue
		}
		// No element is to blame. The checksums may have been computed wrongly,
		fresh, err := newPanel(m.a, p.start)
		if err != nil {
			return err
		}
		if fresh.hash != p.hash {
			*p = fresh
			done.Checksums++
		}
		// or errors that are each just within their own bound add up to more than the panel's.
		for i := p.start; p.judge(y, x) == wrong; i++ {
			if i == p.end {
				return fmt.Errorf("%w: the recomputed product fails its checksums", ErrCorrupt)
			}
			if y[i] != recomputed(i) {
				y[i] = recomputed(i)
				done.Product++
			}
		}
	}
	return nil
}
