package abft

import (
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"
	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/mat"
)

// Mul sets dst to the product of a and b, and verifies it as [Verify] does. An
// empty dst is resized, and dst may share memory with a and b. Operands that are
// not a [mat.Dense], or a slice or transpose of one, are first copied to one.
//
// Mul takes its checksums before it multiplies. So if it finds an error, it also
// finds out whether an operand has changed meanwhile, and restores it as
// [Matrix.Scrub] would. That is the only case in which it writes to an operand.
func Mul(dst *mat.Dense, a, b mat.Matrix) (Repairs, error) {
	left, right, err := viewsOf(a, b)
	if err != nil {
		return Repairs{}, err
	}
	rows, cols, err := productDims(left, right)
	if err != nil {
		return Repairs{}, err
	}
	if dst != nil && dst.IsEmpty() {
		dst.ReuseAs(rows, cols)
	}
	c, err := viewOf(dst)
	if err != nil {
		return Repairs{}, err
	}
	if c.overlaps(left) {
		left = left.clone()
	}
	if c.overlaps(right) {
		right = right.clone()
	}
	p, err := newProduct(c, left, right)
	if err != nil {
		return Repairs{}, err
	}
	blas64.Gemm(left.op(), right.op(), 1, left.raw, right.raw, 0, c.raw)
	return p.verify()
}

// Verify checks that c is the product of a and b, up to rounding, and recomputes
// each element that is not. It takes a and b as it finds them: if they have
// changed since c was computed, c becomes their product. C must share no memory
// with them.
func Verify(c *mat.Dense, a, b mat.Matrix) (Repairs, error) {
	left, right, err := viewsOf(a, b)
	if err != nil {
		return Repairs{}, err
	}
	out, err := viewOf(c)
	if err != nil {
		return Repairs{}, err
	}
	if out.overlaps(left) || out.overlaps(right) {
		return Repairs{}, errOverlap
	}
	p, err := newProduct(out, left, right)
	if err != nil {
		return Repairs{}, err
	}
	return p.verify()
}

// A product checks C = A·B as many products with vectors: each row of C is Bᵀ times that row of A.
type product struct {
	c, a    view
	aParity *parity
	bT      *Matrix
}

func newProduct(c, a, b view) (product, error) {
	if err := fit(c, a, b); err != nil {
		return product{}, err
	}
	bT, err := newMatrix(b.transpose())
	return product{c, a, newParity(a), bT}, err
}

func (p product) verify() (done Repairs, err error) {
	rows, k := p.a.dims()
	suspect := make([]bool, rows)
	_ = inParallel(rows, len(p.bT.panels)*(k+panelRows), func(from, to int) error {
		var buf []float64
		for i := from; i < to; i++ {
			suspect[i] = !p.bT.passes(p.c.stored(i), p.a.row(i, &buf))
		}
		return nil
	})
	if !slices.Contains(suspect, true) {
		return done, nil
	}

	// Without this, the product would be "corrected" to that of damaged operands.
	if err := p.aParity.scrub(&done); err != nil {
		return done, err
	}
	if err := p.bT.scrub(&done); err != nil {
		return done, err
	}
	var buf []float64
	for i := 0; i < rows && err == nil; i++ {
		// A damaged operand may have made a wrong row look right.
		if suspect[i] || done.Operand > 0 {
			err = p.bT.correct(p.c.stored(i), p.a.row(i, &buf), &done)
		}
	}
	return done, err
}

// inParallel divides n items, each of about cost operations, among the cores, as Gonum does with the product.
func inParallel(n, cost int, work func(from, to int) error) error {
	const worthAGoroutine = 1 << 16
	parts := min(runtime.GOMAXPROCS(0), n, n*cost/worthAGoroutine)
	if parts <= 1 {
		return work(0, n)
	}
	var group errgroup.Group
	for i := range parts {
		group.Go(func() error { return work(i*n/parts, (i+1)*n/parts) })
	}
	return group.Wait()
}
