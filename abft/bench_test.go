package abft_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"gonum.org/v1/gonum/mat"

	"github.com/ckpt-go/ckpt/abft"
	"github.com/ckpt-go/ckpt/abft/internal/sample"
)

// compare times both functions in each round, taking turns to go first, so that a
// change in the machine's speed meets both. It reports medians and quartiles.
func compare(b *testing.B, gonum func(), checked func() (abft.Repairs, error)) {
	runs := [2]func(){gonum, func() {
		if done, err := checked(); err != nil || done.Total() > 0 {
			b.Fatal(done, err)
		}
	}}
	runs[0]()
	runs[1]()
	var micros [2][]float64
	var overheads []float64
	for round := 0; b.Loop(); round++ {
		for _, i := range [2]int{round % 2, 1 - round%2} {
			start := time.Now()
			runs[i]()
			micros[i] = append(micros[i], time.Since(start).Seconds()*1e6)
		}
		overheads = append(overheads, 100*(micros[1][round]/micros[0][round]-1))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(quartile(micros[0], 2), "gonum-µs")
	b.ReportMetric(quartile(micros[1], 2), "abft-µs")
	b.ReportMetric(quartile(overheads, 1), "overhead-q1-%")
	b.ReportMetric(quartile(overheads, 2), "overhead-%")
	b.ReportMetric(quartile(overheads, 3), "overhead-q3-%")
}

func quartile(x []float64, q int) float64 { return slices.Sorted(slices.Values(x))[len(x)*q/4] }

// Two long products differ by more than the checks cost. So BenchmarkMul also splits
// the time of each checked one into Gonum's product and all the rest.
func BenchmarkMul(b *testing.B) {
	for _, n := range []int{100, 500, 2000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			x, y := sample.Normal.Operands(seeded(1), n, n, n)
			var c mat.Dense
			var entered, left time.Time
			useBLAS(b, func([]float64) { entered = time.Now() }, func([]float64) { left = time.Now() })
			var rest []float64
			compare(b, func() { c.Mul(x, y) }, func() (abft.Repairs, error) {
				start := time.Now()
				done, err := abft.Mul(&c, x, y)
				rest = append(rest, 100*(time.Since(start).Seconds()/left.Sub(entered).Seconds()-1))
				return done, err
			})
			b.ReportMetric(quartile(rest, 2), "within-call-%")
			b.ReportMetric(slices.Max(rest), "within-call-max-%")
		})
	}
}

func BenchmarkMulVec(b *testing.B) {
	for _, n := range []int{100, 500, 2000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			a, column := sample.Normal.Operands(seeded(1), n, n, 1)
			m, x := newMatrix(b, a), column.ColView(0)
			var y mat.VecDense
			compare(b, func() { y.MulVec(a, x) }, func() (abft.Repairs, error) { return m.MulVec(&y, x) })
		})
	}
}

func BenchmarkNewMatrix(b *testing.B) {
	a, _ := sample.Normal.Operands(seeded(1), 2000, 2000, 1)
	for b.Loop() {
		newMatrix(b, a)
	}
}

func BenchmarkScrub(b *testing.B) {
	a, _ := sample.Normal.Operands(seeded(1), 2000, 2000, 1)
	m := newMatrix(b, a)
	for b.Loop() {
		if _, err := m.Scrub(); err != nil {
			b.Fatal(err)
		}
	}
}
