// Rates prints the tables of docs/abft.md: how often package abft detects and
// corrects a flip of each bit, and how often it raises a false alarm.
//
//	go run ./abft/internal/rates
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"math"
	"math/rand/v2"
	"os"

	"gonum.org/v1/gonum/mat"

	"github.com/ckpt-go/ckpt/abft"
	"github.com/ckpt-go/ckpt/abft/internal/sample"
)

// A study is the settings of one measurement, and its source of operands and flips.
type study struct {
	trials, mulSize, vecSize int
	rng                      *rand.Rand
}

func main() {
	log.SetFlags(0)
	var s study
	flag.IntVar(&s.trials, "trials", 10000, "flips, and clean runs, for each column of a table")
	flag.IntVar(&s.mulSize, "mul", 256, "`rows` of the square matrices of Mul")
	flag.IntVar(&s.vecSize, "vec", 2000, "`rows` of the square matrix of MulVec")
	seed := flag.Uint64("seed", 1, "seed of the operands and flips")
	flag.Parse()
	if s.trials < 64 || s.mulSize < 1 || s.vecSize < 1 || flag.NArg() > 0 {
		log.Fatal("rates: -trials must be at least 64, the sizes positive, and there are no arguments")
	}
	s.rng = rand.New(rand.NewPCG(*seed, 0))
	if err := s.report(os.Stdout); err != nil {
		log.Fatal("rates: ", err)
	}
}

func (s study) report(w io.Writer) error {
	var columns [3]outcomes
	for i, measure := range []func(*outcomes) error{s.flipProducts, s.flipVectors, s.flipMatrix} {
		if err := measure(&columns[i]); err != nil {
			return err
		}
	}
	alarms, err := s.falseAlarms()
	if err != nil {
		return err
	}
	_, err = io.WriteString(w, flipTable(columns)+"\n"+alarms)
	return err
}

// renewal is the number of trials after which the large operands are drawn anew.
const renewal = 500

// flipProducts flips an element of C = A·B.
func (s study) flipProducts(o *outcomes) error {
	n := s.mulSize
	var a, b *mat.Dense
	var c, want mat.Dense
	for trial := range s.trials {
		if trial%renewal == 0 {
			a, b = sample.Normal.Operands(s.rng, n, n, n)
			want.Mul(a, b)
		}
		c.CloneFrom(&want)
		s.flip(&c, trial)
		done, err := abft.Verify(&c, a, b)
		if err := o.add(trial%64, done, err, &c, &want); err != nil {
			return err
		}
	}
	return nil
}

// flipVectors flips an element of y = A·x.
func (s study) flipVectors(o *outcomes) error {
	return s.withVectors(func(trial int, _ *mat.Dense, m *abft.Matrix, x mat.Vector, want *mat.Dense) error {
		y := mat.DenseCopyOf(want)
		s.flip(y, trial)
		done, err := m.VerifyVec(y.ColView(0).(*mat.VecDense), x)
		return o.add(trial%64, done, err, y, want)
	})
}

// flipMatrix flips an element of A before y = A·x.
func (s study) flipMatrix(o *outcomes) error {
	return s.withVectors(func(trial int, a *mat.Dense, m *abft.Matrix, x mat.Vector, want *mat.Dense) error {
		i, j, was := s.flip(a, trial)
		var y mat.VecDense
		done, err := m.MulVec(&y, x)
		if done.Total() == 0 && err == nil {
			_, err = m.Scrub()
		}
		if a.At(i, j) != was {
			return errors.Join(fmt.Errorf("bit %d of the matrix was not restored", trial%64), err)
		}
		return o.add(trial%64, done, err, &y, want)
	})
}

// withVectors calls f for each trial, with a new x and Gonum's own product.
func (s study) withVectors(f func(trial int, a *mat.Dense, m *abft.Matrix, x mat.Vector, want *mat.Dense) error) (err error) {
	n := s.vecSize
	var a *mat.Dense
	var m *abft.Matrix
	for trial := range s.trials {
		if trial%renewal == 0 {
			a, _ = sample.Normal.Operands(s.rng, n, n, 1)
			if m, err = abft.NewMatrix(a); err != nil {
				return err
			}
		}
		_, x := sample.Normal.Operands(s.rng, 1, n, 1)
		var want mat.Dense
		want.Mul(a, x.ColView(0))
		if err := f(trial, a, m, x.ColView(0), &want); err != nil {
			return err
		}
	}
	return nil
}

// flip inverts the trial's bit in a random element, and returns its place and old value.
func (s study) flip(a *mat.Dense, trial int) (i, j int, was float64) {
	rows, cols := a.Dims()
	i, j = s.rng.IntN(rows), s.rng.IntN(cols)
	was = a.At(i, j)
	a.Set(i, j, sample.Flip(was, trial%64))
	return i, j, was
}

// falseAlarms counts the clean products that report a repair or an error.
func (s study) falseAlarms() (string, error) {
	var counts [4]int
	note := func(count *int) func(abft.Repairs, error) {
		return func(done abft.Repairs, err error) {
			if done.Total() > 0 || err != nil {
				*count++
			}
		}
	}
	err := s.withVectors(func(_ int, _ *mat.Dense, m *abft.Matrix, x mat.Vector, _ *mat.Dense) error {
		a, b := sample.Normal.Operands(s.rng, s.mulSize, s.mulSize, s.mulSize)
		note(&counts[0])(abft.Mul(&mat.Dense{}, a, b))
		note(&counts[1])(m.MulVec(&mat.VecDense{}, x))
		return nil
	})
	if err != nil {
		return "", err
	}
	size := func() int { return int(math.Pow(float64(s.mulSize), s.rng.Float64())) }
	for trial := range s.trials {
		a, b := sample.Families[trial%len(sample.Families)].Operands(s.rng, size(), size(), size())
		m, err := abft.NewMatrix(a)
		if err != nil {
			return "", err
		}
		note(&counts[2])(abft.Mul(&mat.Dense{}, a, b))
		note(&counts[3])(m.MulVec(&mat.VecDense{}, b.ColView(0)))
	}
	return fmt.Sprintf("| False alarms in %d clean runs | `Mul` | `MulVec` |\n|---|---|---|\n"+
		"| The operands above | %d | %d |\n| Hard operands of random shapes | %d | %d |\n",
		s.trials, counts[0], counts[1], counts[2], counts[3]), nil
}
