package abft_test

import (
	"flag"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/ckpt-go/ckpt/abft"
	"github.com/ckpt-go/ckpt/abft/internal/sample"
)

var seeds = flag.Int("seeds", 40, "random products of each family")

const unit = 0x1p-53

// summations are ways in which some BLAS might compute an element.
var summations = []func(rng *rand.Rand, a, b []float64) float64{
	inOrder,
	func(_ *rand.Rand, a, b []float64) (sum float64) {
		for l := range slices.Backward(a) {
			sum = math.FMA(a[l], b[l], sum)
		}
		return sum
	},
	randomTree,
}

func inOrder(_ *rand.Rand, a, b []float64) (sum float64) {
	for l := range a {
		sum += float64(a[l] * b[l])
	}
	return sum
}

func randomTree(rng *rand.Rand, a, b []float64) float64 {
	if len(a) == 1 {
		return float64(a[0] * b[0])
	}
	cut := 1 + rng.IntN(len(a)-1)
	return randomTree(rng, a[:cut], b[:cut]) + randomTree(rng, a[cut:], b[cut:])
}

func productBy(sum func(*rand.Rand, []float64, []float64) float64, rng *rand.Rand, a, b *mat.Dense) *mat.Dense {
	c, bT := times(a, b), mat.DenseCopyOf(b.T())
	c.Apply(func(i, j int, _ float64) float64 { return sum(rng, a.RawRowView(i), bT.RawRowView(j)) }, c)
	return c
}

// inEachFamily calls test with operands whose sizes are as often tiny as beyond a panel.
func inEachFamily(t *testing.T, test func(t *testing.T, rng *rand.Rand, a, b *mat.Dense)) {
	for _, family := range sample.Families {
		t.Run(family.Name, func(t *testing.T) {
			seed := 0
			defer func() { t.Log("last seed:", seed) }()
			for ; seed < *seeds; seed++ {
				rng := seeded(seed)
				size := func() int { return int(math.Pow(200, rng.Float64())) }
				a, b := family.Operands(rng, size(), size(), size())
				test(t, rng, a, b)
			}
		})
	}
}

func TestRoundingRaisesNoAlarm(t *testing.T) {
	inEachFamily(t, func(t *testing.T, rng *rand.Rand, a, b *mat.Dense) {
		m := newMatrix(t, a)
		clean(t)(abft.Mul(&mat.Dense{}, a, b))
		clean(t)(m.MulVec(&mat.VecDense{}, b.ColView(0)))
		for _, sum := range summations {
			c := productBy(sum, rng, a, b)
			clean(t)(abft.Verify(c, a, b))
			clean(t)(m.VerifyVec(column(c, 0), b.ColView(0)))
		}
	})
}

// In 1 + u + u + ..., each addition loses a whole unit. That is the most that
// rounding can lose, so no rigorous bound could be much lower.
func TestBoundIsSharp(t *testing.T) {
	for _, k := range []int{2, 10, 2000} {
		for _, rows := range []int{1, 128} {
			a := mat.NewDense(rows, k, slices.Repeat([]float64{1}, rows*k))
			x := mat.NewDense(k, 1, slices.Repeat([]float64{unit}, k))
			x.Set(0, 0, 1)
			m, y := newMatrix(t, a), productBy(inOrder, nil, a, x)
			clean(t)(m.VerifyVec(column(y, 0), column(x, 0)))

			y.Set(0, 0, math.NaN()) // Now each element must stand on its own.
			repairs(t, abft.Repairs{Product: 1})(m.VerifyVec(column(y, 0), column(x, 0)))

			// Terms of the same total size may be off by little more than that.
			x.Zero()
			x.Set(0, 0, 1)
			y = times(a, x)
			y.Set(0, 0, 1+float64(rows*(k+10))*unit)
			repairs(t, abft.Repairs{Product: 1})(m.VerifyVec(column(y, 0), column(x, 0)))
		}
	}
}

// The manual promises that any error above (3k+140)·u·T is found.
func TestErrorsAboveTheBoundAreCorrected(t *testing.T) {
	inEachFamily(t, func(t *testing.T, rng *rand.Rand, a, b *mat.Dense) {
		rows, k := a.Dims()
		m, x, i := newMatrix(t, a), column(b, 0), rng.IntN(rows)
		exponent := func(row int) int {
			_, exp := math.Frexp(mat.Norm(a.RowView(row), math.Inf(1)))
			return max(exp, -1023)
		}
		var size, xSum float64
		start := i - i%128
		for row := start; row < min(start+128, rows); row++ {
			for l, v := range a.RawRowView(row) {
				size += math.Abs(math.Ldexp(v, -exponent(row)) * x.AtVec(l))
				xSum += math.Abs(x.AtVec(l))
			}
		}
		// The second term stands for underflow in the checksums, and the last in the product.
		delta := math.Ldexp(float64(3*k+140)*unit*size+0x1p-1070*(xSum+float64(k)), exponent(i)) + float64(k)*0x1p-1070

		var y mat.VecDense
		clean(t)(m.MulVec(&y, x))
		want := mat.VecDenseCopyOf(&y)
		y.SetVec(i, y.AtVec(i)+delta)
		repairs(t, abft.Repairs{Product: 1})(m.VerifyVec(&y, x))
		same(t, &y, want)
	})
}

func TestSumsNearOverflow(t *testing.T) {
	const big = math.MaxFloat64
	a := mat.NewDense(3, 2, []float64{big, -big, big, 0, big / 2, big / 2})
	m, x := newMatrix(t, a), mat.NewVecDense(2, []float64{1, 1})
	for _, product := range []func(*mat.VecDense, mat.Vector) (abft.Repairs, error){m.MulVec, m.VerifyVec} {
		y := mat.NewVecDense(3, []float64{0, big, big})
		clean(t)(product(y, x))
	}
	repairs(t, abft.Repairs{Product: 3})(m.VerifyVec(mat.NewVecDense(3, []float64{1e300, -big, math.Inf(1)}), x))

	// Here it is the checksums that would overflow.
	b, c := mat.NewDense(2, 1, []float64{1, 1}), mat.NewDense(1, 1, nil)
	clean(t)(abft.Verify(c, a.Slice(0, 1, 0, 2), b))
	c.Set(0, 0, 1e295)
	repairs(t, abft.Repairs{Product: 1})(abft.Verify(c, a.Slice(0, 1, 0, 2), b))
}

// Errors of about the size of the bound must be let through or corrected, never called uncorrectable.
func TestErrorsAtTheBound(t *testing.T) {
	rng, corrected := seeded(1), 0
	for range 20000 {
		rows, k := 1+rng.IntN(3), 1+rng.IntN(3)
		a, x := sample.Normal.Operands(rng, rows, k, 1)
		m, y := newMatrix(t, a), times(a, x)
		y.Apply(func(_, _ int, v float64) float64 { return v + v*float64(k+3+rng.IntN(3))*unit }, y)
		done, err := m.VerifyVec(column(y, 0), column(x, 0))
		if err != nil {
			t.Fatal(err)
		}
		corrected += done.Product
		clean(t)(m.VerifyVec(column(y, 0), column(x, 0)))
	}
	if corrected == 0 {
		t.Error("no error has reached the bound")
	}
}
