// Package sample makes the random operands and the bit flips with which package abft is tested and measured.
package sample

import (
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/mat"
)

// A Family is a kind of operands. Their product is always finite.
type Family struct {
	Name string
	// shape turns standard normal operands into those of the family.
	shape func(rng *rand.Rand, a, b *mat.Dense)
}

// Normal has independent standard normal elements.
var Normal = Family{"normal", func(*rand.Rand, *mat.Dense, *mat.Dense) {}}

// Scaled multiplies each row of A and each column of B by its own power of two, up to 2^±300.
var Scaled = Family{"scaled", func(rng *rand.Rand, a, b *mat.Dense) {
	m, _ := a.Dims()
	_, n := b.Dims()
	rows, cols := exponents(rng, m, 300), exponents(rng, n, 300)
	a.Apply(func(i, _ int, v float64) float64 { return math.Ldexp(v, rows[i]) }, a)
	b.Apply(func(_, j int, v float64) float64 { return math.Ldexp(v, cols[j]) }, b)
}}

// Families lists all kinds. Most are chosen to provoke a false alarm.
var Families = []Family{
	Normal,
	Scaled,
	{"positive", func(_ *rand.Rand, a, b *mat.Dense) { each(math.Abs, a, b) }},
	{"constant", func(rng *rand.Rand, a, b *mat.Dense) { // All roundings err alike.
		c := rng.Float64()
		each(func(float64) float64 { return c }, a, b)
	}},
	{"sparse", func(rng *rand.Rand, a, b *mat.Dense) {
		each(func(v float64) float64 { return v * float64(rng.IntN(10)/9) }, a, b)
	}},
	{"wild", func(rng *rand.Rand, a, b *mat.Dense) {
		each(func(v float64) float64 { return math.Ldexp(v, rng.IntN(1575)-1075) }, a, b)
	}},
	{"balanced", func(rng *rand.Rand, a, b *mat.Dense) { // Huge columns meet tiny rows.
		_, k := a.Dims()
		inner := exponents(rng, k, 1000)
		a.Apply(func(_, l int, v float64) float64 { return math.Ldexp(v, inner[l]) }, a)
		b.Apply(func(l, _ int, v float64) float64 { return math.Ldexp(v, -inner[l]) }, b)
	}},
	{"cancelling", func(_ *rand.Rand, a, b *mat.Dense) { // The second half of each sum undoes the first.
		_, k := a.Dims()
		half := (k + 1) / 2
		a.Apply(func(i, l int, _ float64) float64 { return a.At(i, l%half) }, a)
		b.Apply(func(l, j int, _ float64) float64 { return b.At(l%half, j) * float64(1-l/half*2) }, b)
	}},
	{"underflowing", powers(-530, -530)},
	{"subnormal", powers(-1060, 0)},
	{"huge", powers(505, 505)},
	{"lopsided", powers(-1040, 1020)},
}

// Operands returns an m×k and a k×n matrix.
func (f Family) Operands(rng *rand.Rand, m, k, n int) (a, b *mat.Dense) {
	a, b = mat.NewDense(m, k, nil), mat.NewDense(k, n, nil)
	each(func(float64) float64 { return rng.NormFloat64() }, a, b)
	f.shape(rng, a, b)
	return a, b
}

// Flip returns x with one bit inverted. Bits 0 to 51 are the fraction, 52 to 62 the exponent, and 63 is the sign.
func Flip(x float64, bit int) float64 { return math.Float64frombits(math.Float64bits(x) ^ 1<<bit) }

// powers scales one operand by 2^p and the other by 2^q.
func powers(p, q int) func(*rand.Rand, *mat.Dense, *mat.Dense) {
	return func(rng *rand.Rand, a, b *mat.Dense) {
		if rng.IntN(2) == 0 {
			a, b = b, a
		}
		each(func(v float64) float64 { return math.Ldexp(v, p) }, a)
		each(func(v float64) float64 { return math.Ldexp(v, q) }, b)
	}
}

func exponents(rng *rand.Rand, n, limit int) []int {
	e := make([]int, n)
	for i := range e {
		e[i] = rng.IntN(2*limit+1) - limit
	}
	return e
}

func each(f func(float64) float64, matrices ...*mat.Dense) {
	for _, m := range matrices {
		data := m.RawMatrix().Data
		for i, v := range data {
			data[i] = f(v)
		}
	}
}
