package abft_test

import (
	"errors"
	"math"
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/mat"

	"github.com/ckpt-go/ckpt/abft"
	"github.com/ckpt-go/ckpt/abft/internal/sample"
)

func seeded(seed int) *rand.Rand { return rand.New(rand.NewPCG(uint64(seed), 0)) }

func newMatrix(t testing.TB, a mat.Matrix) *abft.Matrix {
	t.Helper()
	m, err := abft.NewMatrix(a)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

// repairs returns a function that takes the results of a call, which must have made just these repairs.
func repairs(t *testing.T, want abft.Repairs) func(abft.Repairs, error) {
	return func(got abft.Repairs, err error) {
		t.Helper()
		if got != want || err != nil {
			t.Fatalf("repairs %+v and error %v, want %+v", got, err, want)
		}
	}
}

func clean(t *testing.T) func(abft.Repairs, error) { return repairs(t, abft.Repairs{}) }

func fails(t *testing.T, want error) func(abft.Repairs, error) {
	return func(_ abft.Repairs, err error) {
		t.Helper()
		if !errors.Is(err, want) {
			t.Fatalf("error %v, want %v", err, want)
		}
	}
}

func same(t *testing.T, got, want mat.Matrix) {
	t.Helper()
	if !mat.Equal(got, want) {
		t.Fatalf("got\n%v\nwant\n%v", mat.Formatted(got, mat.Excerpt(3)), mat.Formatted(want, mat.Excerpt(3)))
	}
}

func near(t *testing.T, got, want mat.Matrix) {
	t.Helper()
	if !mat.EqualApprox(got, want, 1e-12) {
		same(t, got, want)
	}
}

func times(a, b mat.Matrix) *mat.Dense {
	var c mat.Dense
	c.Mul(a, b)
	return &c
}

func column(a *mat.Dense, j int) *mat.VecDense { return a.ColView(j).(*mat.VecDense) }

func flip(a *mat.Dense, i, j, bit int) { a.Set(i, j, sample.Flip(a.At(i, j), bit)) }

// faultyBLAS lets a test spoil what lies in memory just before and just after each product.
type faultyBLAS struct {
	blas.Float64
	before, after func(product []float64)
}

func useBLAS(t testing.TB, before, after func(product []float64)) {
	sound := blas64.Implementation()
	blas64.Use(faultyBLAS{sound, before, after})
	t.Cleanup(func() { blas64.Use(sound) })
}

func (f faultyBLAS) Dgemm(tA, tB blas.Transpose, m, n, k int, alpha float64, a []float64, lda int, b []float64, ldb int, beta float64, c []float64, ldc int) {
	f.before(c)
	f.Float64.Dgemm(tA, tB, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc)
	f.after(c)
}

func (f faultyBLAS) Dgemv(tA blas.Transpose, m, n int, alpha float64, a []float64, lda int, x []float64, incX int, beta float64, y []float64, incY int) {
	f.before(y)
	f.Float64.Dgemv(tA, m, n, alpha, a, lda, x, incX, beta, y, incY)
	f.after(y)
}

func never([]float64) {}

func once(f func([]float64)) func([]float64) {
	return func(product []float64) {
		f(product)
		f = never
	}
}

// framed returns a copy of a that is a slice of a larger matrix, whose other elements are NaN.
func framed(a mat.Matrix) (inner, outer *mat.Dense) {
	r, c := a.Dims()
	outer = mat.NewDense(r+2, c+3, nil)
	outer.Apply(func(int, int, float64) float64 { return math.NaN() }, outer)
	inner = outer.Slice(1, r+1, 2, c+2).(*mat.Dense)
	inner.Copy(a)
	return inner, outer
}

// opaque hides how a matrix is stored.
type opaque struct{ mat.Matrix }

// forms returns a in each way in which it can lie in memory.
func forms(a *mat.Dense) []mat.Matrix {
	strided, _ := framed(a)
	stridedT, _ := framed(a.T())
	return []mat.Matrix{a, strided, mat.DenseCopyOf(a.T()).T(), stridedT.T(), mat.Transpose{Matrix: a.T()}, opaque{a}}
}
