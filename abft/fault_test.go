package abft_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/ckpt-go/ckpt/abft"
	"github.com/ckpt-go/ckpt/abft/internal/sample"
)

func TestEachBitOfAProduct(t *testing.T) {
	for _, family := range []sample.Family{sample.Normal, sample.Scaled} {
		rng := seeded(1)
		a, b := family.Operands(rng, 140, 20, 150)
		m, x, want := newMatrix(t, a), b.ColView(0), times(a, b)
		var wantY mat.VecDense
		clean(t)(m.MulVec(&wantY, x))
		for bit := 24; bit < 64; bit++ {
			i, j := rng.IntN(140), rng.IntN(150)
			c := mat.DenseCopyOf(want)
			flip(c, i, j, bit)
			repairs(t, abft.Repairs{Product: 1})(abft.Verify(c, a, b))
			if math.Abs(c.At(i, j)/want.At(i, j)-1) > 1e-12 {
				t.Fatalf("%s, bit %d: corrected to %v, want %v", family.Name, bit, c.At(i, j), want.At(i, j))
			}
			c.Set(i, j, want.At(i, j))
			same(t, c, want)

			y := mat.VecDenseCopyOf(&wantY)
			y.SetVec(i, sample.Flip(y.AtVec(i), bit))
			repairs(t, abft.Repairs{Product: 1})(m.VerifyVec(y, x))
			same(t, y, &wantY)
		}
	}
}

func TestWildValuesAreCorrected(t *testing.T) {
	inEachFamily(t, func(t *testing.T, rng *rand.Rand, a, b *mat.Dense) {
		c := times(a, b)
		rows, cols := c.Dims()
		m := newMatrix(t, a)
		wild := []float64{math.NaN(), math.Inf(1), math.Inf(-1), math.MaxFloat64}[rng.IntN(4)]
		i, j := rng.IntN(rows), rng.IntN(cols)
		c.Set(i, j, wild)
		repairs(t, abft.Repairs{Product: 1})(abft.Verify(c, a, b))
		clean(t)(m.VerifyVec(column(c, j), b.ColView(j)))
		c.Set(i, j, wild)
		repairs(t, abft.Repairs{Product: 1})(m.VerifyVec(column(c, j), b.ColView(j)))
		clean(t)(abft.Verify(c, a, b))
	})
}

// All rows have the same weight here, so the two errors cancel exactly in one checksum or the other.
func TestTwoErrorsNeverCancel(t *testing.T) {
	const n = 130
	rng := seeded(1)
	a, x := mat.NewDense(n, 3, nil), mat.NewVecDense(3, []float64{1, 2, 3})
	for i := range n {
		a.SetRow(i, []float64{8, float64(rng.IntN(8)), float64(rng.IntN(8))})
	}
	m, want := newMatrix(t, a), times(a, x)
	for i := range n {
		for j := range i {
			for _, errs := range [][2]int{{1, -1}, {2*j - 127, 127 - 2*i}} {
				y := mat.DenseCopyOf(want)
				y.Set(i, 0, y.At(i, 0)+float64(errs[0])*0x1p-20)
				y.Set(j, 0, y.At(j, 0)+float64(errs[1])*0x1p-20)
				repairs(t, abft.Repairs{Product: 2})(m.VerifyVec(column(y, 0), x))
				same(t, y, want)
			}
		}
	}
}

func TestManyErrors(t *testing.T) {
	a, b := sample.Normal.Operands(seeded(1), 20, 30, 140)
	want := times(a, b)

	c := mat.DenseCopyOf(want) // The sum of each row and of each column stays as it was.
	for _, e := range [][3]int{{2, 5, 1}, {2, 9, -1}, {7, 5, -1}, {7, 9, 1}} {
		c.Set(e[0], e[1], c.At(e[0], e[1])+float64(e[2]))
	}
	repairs(t, abft.Repairs{Product: 4})(abft.Verify(c, a, b))
	near(t, c, want)

	c.Zero()
	repairs(t, abft.Repairs{Product: 20 * 140})(abft.Verify(c, a, b))
	near(t, c, want)
}

func TestFaultsOfTheProcessor(t *testing.T) {
	a, b := sample.Normal.Operands(seeded(1), 20, 30, 40)
	m, want := newMatrix(t, a), times(a, b)
	spoil := func(product []float64) { product[3] = sample.Flip(product[3], 50) }
	var c mat.Dense
	var y mat.VecDense

	useBLAS(t, never, once(spoil))
	repairs(t, abft.Repairs{Product: 1})(abft.Mul(&c, a, b))
	near(t, &c, want)
	useBLAS(t, never, once(spoil))
	repairs(t, abft.Repairs{Product: 1})(m.MulVec(&y, b.ColView(0)))
	near(t, &y, want.ColView(0))

	for _, always := range []func([]float64){spoil, func(product []float64) { product[3] = math.Inf(1) }} {
		useBLAS(t, never, always)
		fails(t, abft.ErrCorrupt)(abft.Mul(&c, a, b))
		fails(t, abft.ErrCorrupt)(m.MulVec(&y, b.ColView(0)))
	}
}

func TestOperandChangesDuringMul(t *testing.T) {
	a, b := sample.Normal.Operands(seeded(1), 20, 30, 40)
	wantA, wantB, want := mat.DenseCopyOf(a), mat.DenseCopyOf(b), times(a, b)
	for _, test := range []struct {
		before, after func([]float64)
		want          abft.Repairs
	}{
		{func([]float64) { flip(b, 3, 4, 62) }, never, abft.Repairs{Operand: 1, Product: 20}},
		{never, func([]float64) { flip(a, 3, 4, 62) }, abft.Repairs{Operand: 1}},
		{func([]float64) { flip(a, 3, 4, 51) }, func(c []float64) { c[0]++ }, abft.Repairs{Operand: 1, Product: 41}},
	} {
		var c mat.Dense
		useBLAS(t, once(test.before), once(test.after))
		repairs(t, test.want)(abft.Mul(&c, a, b))
		near(t, &c, want)
		same(t, a, wantA)
		same(t, b, wantB)
	}
	for _, operand := range []*mat.Dense{a, b} {
		useBLAS(t, never, once(func(c []float64) {
			flip(operand, 1, 1, 51)
			flip(operand, 2, 2, 51)
			c[0]++
		}))
		fails(t, abft.ErrCorrupt)(abft.Mul(&mat.Dense{}, a, b))
	}
}

func TestMatrixAtRest(t *testing.T) {
	rng := seeded(1)
	original, vectors := sample.Normal.Operands(rng, 150, 150, 64)
	a, _ := framed(original)
	for _, operand := range []mat.Matrix{a, a.T()} {
		m := newMatrix(t, operand)
		for bit := range 64 {
			var y, want mat.VecDense
			x := vectors.ColView(bit)
			clean(t)(m.MulVec(&want, x))
			flip(a, rng.IntN(150), rng.IntN(150), bit)
			if bit < 36 {
				repairs(t, abft.Repairs{Operand: 1})(m.Scrub())
			} else {
				repairs(t, abft.Repairs{Operand: 1, Product: 1})(m.MulVec(&y, x))
				same(t, &y, &want)
			}
			same(t, a, original)
		}
	}

	m := newMatrix(t, a)
	a.SetRow(7, make([]float64, 150))
	a.Set(7, 7, math.NaN())
	repairs(t, abft.Repairs{Operand: 150})(m.Scrub())
	same(t, a, original)

	// The same bit of the same column leaves the parity as it was.
	for _, j := range []int{5, 6} {
		flip(a, 1, 5, 51)
		flip(a, 140, j, 51)
		damaged := mat.DenseCopyOf(a)
		fails(t, abft.ErrCorrupt)(m.MulVec(&mat.VecDense{}, vectors.ColView(0)))
		fails(t, abft.ErrCorrupt)(m.Scrub())
		same(t, a, damaged)
		a.Copy(original)
		clean(t)(m.Scrub())
	}
}
