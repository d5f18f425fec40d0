package abft_test

import (
	"math"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/ckpt-go/ckpt/abft"
	"github.com/ckpt-go/ckpt/abft/internal/sample"
)

func TestShapesAndViews(t *testing.T) {
	one := abft.Repairs{Product: 1}
	for _, s := range [][3]int{{1, 1, 1}, {1, 9, 1}, {7, 1, 5}, {1, 4, 129}, {128, 3, 2}, {257, 31, 3}, {5, 70, 260}} {
		m, k, n := s[0], s[1], s[2]
		a, b := sample.Normal.Operands(seeded(m), m, k, n)
		want := times(a, b)
		for _, left := range forms(a) {
			for _, right := range forms(b) {
				c, outer := framed(want)
				c.Scale(math.NaN(), c)
				clean(t)(abft.Mul(c, left, right))
				near(t, c, want)
				flip(c, m-1, n-1, 55)
				repairs(t, one)(abft.Verify(c, left, right))
				near(t, c, want)

				y, x := column(c, n-1), column(b, n-1)
				y.ScaleVec(math.NaN(), y)
				checked := newMatrix(t, left)
				clean(t)(checked.MulVec(y, x))
				flip(c, m-1, n-1, 55)
				repairs(t, one)(checked.VerifyVec(y, x))
				near(t, c, want)
				if got := floats.Count(math.IsNaN, outer.RawMatrix().Data); got != (m+2)*(n+3)-m*n {
					t.Fatalf("shape %v: a product has written outside its destination", s)
				}
			}
		}
	}
}

func TestGivesGonumsBits(t *testing.T) {
	a, b := sample.Normal.Operands(seeded(1), 300, 200, 270)
	var c mat.Dense
	clean(t)(abft.Mul(&c, a, b))
	same(t, &c, times(a, b))

	x := mat.VecDenseCopyOf(b.ColView(0))
	var y, want mat.VecDense
	want.MulVec(a, x)
	clean(t)(newMatrix(t, a).MulVec(&y, x))
	same(t, &y, &want)
}

func TestOtherTypesOfOperand(t *testing.T) {
	data := []float64{1, 2, 3, 2, 5, 6, 3, 6, 9}
	x := mat.NewVecDense(3, []float64{1, -2, 4})
	for _, a := range []mat.Matrix{
		mat.NewSymDense(3, data), mat.NewTriDense(3, mat.Upper, data).TTri(), mat.NewDiagDense(3, data[:3]), x.T(), x.TVec(),
	} {
		var c mat.Dense
		var y mat.VecDense
		clean(t)(abft.Mul(&c, a, x))
		clean(t)(newMatrix(t, a).MulVec(&y, x))
		same(t, &c, times(mat.DenseCopyOf(a), x))
		same(t, &y, &c)
	}
}

func TestDestinationMayOverlap(t *testing.T) {
	const n = 6
	for i := range n + 1 {
		for j := range n + 1 {
			all, _ := sample.Normal.Operands(seeded(1), 2*n, 2*n, 1)
			a, c := all.Slice(0, n, n, 2*n), all.Slice(i, i+n, j, j+n).(*mat.Dense)
			want := times(a, a.T())
			clean(t)(abft.Mul(c, a, a.T()))
			near(t, c, want)
			if _, err := abft.Verify(c, a, a.T()); (err == nil) != (i == n || j == 0) {
				t.Errorf("verifying a product at (%d, %d) with an operand at (0, %d): %v", i, j, n, err)
			}
		}
	}

	all, _ := sample.Normal.Operands(seeded(2), n, n+1, 1)
	a, x := all.Slice(0, n, 0, n), column(all, n)
	m, want := newMatrix(t, a), times(a, mat.VecDenseCopyOf(x))
	clean(t)(m.MulVec(x, x))
	near(t, x, want)
	if _, err := m.VerifyVec(x, x); err == nil {
		t.Error("a product was verified against itself")
	}
	if _, err := m.MulVec(column(all, 2), x); err == nil {
		t.Error("a product was written over its own matrix")
	}
	clean(t)(m.Scrub())
}

// noColumns has a shape that Gonum's own types cannot have.
type noColumns struct{ mat.Matrix }

func (noColumns) Dims() (r, c int) { return 2, 0 }

func TestBadArguments(t *testing.T) {
	a, b := sample.Normal.Operands(seeded(1), 2, 3, 4)
	m, x, y := newMatrix(t, a), column(b, 0), mat.NewVecDense(2, nil)
	var c mat.Dense
	var v mat.VecDense

	shape, empty := fails(t, mat.ErrShape), fails(t, mat.ErrZeroLength)
	shape(abft.Mul(&c, b, a))
	shape(abft.Mul(mat.NewDense(4, 2, nil), a, b))
	shape(abft.Mul(a, a, b))
	shape(abft.Verify(mat.NewDense(2, 4, nil), b, a))
	shape(abft.Verify(mat.NewDense(2, 5, nil), a, b))
	shape(m.MulVec(&v, y))
	shape(m.MulVec(&v, x.TVec()))
	shape(m.MulVec(mat.NewVecDense(3, nil), x))
	shape(m.VerifyVec(y, mat.NewVecDense(4, nil)))
	empty(abft.Mul(&c, &mat.Dense{}, &mat.Dense{}))
	empty(abft.Mul(&c, noColumns{}, mat.Transpose{Matrix: noColumns{}}))
	empty(abft.Verify(&c, a, b))
	empty(m.MulVec(y, &mat.VecDense{}))
	empty(m.VerifyVec(&v, x))
	_, err := abft.NewMatrix(&c)
	empty(abft.Repairs{}, err)

	refused := func(_ any, err error) {
		t.Helper()
		if err == nil {
			t.Error("no error")
		}
	}
	refused(abft.NewMatrix(nil))
	refused(abft.NewMatrix((*mat.SymDense)(nil)))
	refused(abft.Mul(nil, a, b))
	refused(abft.Mul(&c, a, (*mat.Dense)(nil).T()))
	refused(abft.Verify(nil, a, b))
	refused(m.MulVec(nil, x))
	refused(m.MulVec(&v, nil))
	refused(m.VerifyVec(y, (*mat.VecDense)(nil)))
	for _, unmade := range []*abft.Matrix{nil, {}} {
		refused(unmade.MulVec(&v, x))
		refused(unmade.Scrub())
	}
	if !c.IsEmpty() || !v.IsEmpty() {
		t.Error("a refused call has resized its destination")
	}
}

func TestOperandsThatAreNotFinite(t *testing.T) {
	notFinite := fails(t, abft.ErrNotFinite)
	for _, bad := range []float64{math.NaN(), math.Inf(1), math.Inf(-1)} {
		for _, factor := range []float64{1, 0} { // Gonum skips the terms of a zero.
			a, b := sample.Normal.Operands(seeded(1), 140, 5, 3)
			a.Scale(factor, a)
			b.Set(4, 2, bad)
			notFinite(abft.Mul(&mat.Dense{}, a, b))
			notFinite(abft.Mul(&mat.Dense{}, b.T(), a.T()))
			notFinite(abft.Verify(mat.NewDense(3, 140, nil), b.T(), a.T()))
			notFinite(newMatrix(t, a).MulVec(&mat.VecDense{}, b.ColView(2)))
			_, err := abft.NewMatrix(b)
			notFinite(abft.Repairs{}, err)
		}
	}
	for _, big := range []float64{1e154, 1e200, math.MaxFloat64} {
		a := mat.NewDense(2, 2, []float64{big, big, 1, 1})
		notFinite(abft.Mul(&mat.Dense{}, a, a.T()))
		notFinite(newMatrix(t, a).MulVec(&mat.VecDense{}, a.RowView(0)))
	}
}
