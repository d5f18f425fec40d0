package main

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/mat"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/abft"
	"github.com/ckpt-go/ckpt/layout"
	"github.com/ckpt-go/ckpt/mpi"
)

const (
	// Ranks own whole blocks of rows, and sums go block by block. So no result
	// depends on the number of ranks.
	blockRows = 128

	goal = 1e-8 // the solver has converged when ‖r‖ ≤ goal·‖b‖
	// drift is the share by which a state may miss its invariants. Rounding stays far below it.
	drift = 1e-9
)

// A fault is corruption that cannot be corrected in place. All ranks get it together.
type fault string

func (f fault) Error() string { return string(f) }

// coefficient returns an element of A, a covariance that decays with distance.
// A is positive definite, and ill enough conditioned to take hundreds of steps.
func coefficient(i, j int) float64 { return 32 / (32 + math.Abs(float64(i-j))) }

// source returns an element of b.
func source(i int) float64 { return rand.New(rand.NewPCG(uint64(i), 0)).Float64() - 0.5 }

// A solver holds one rank's rows of the system A·x = b.
type solver struct {
	world  *mpi.Comm
	faults *injector
	n      int
	box    layout.Box
	blocks []block

	step    int
	x, r, p []float64 // the solution, its residual and the direction of search
	q       []float64 // the last product
	rr, bb  float64   // r·r and b·b over all ranks

	// These count what this rank has met since the last sum.
	corrected, uncorrected int
}

// A block is the rows of A that belong to elements [from, to) of a rank's vectors.
type block struct {
	from, to int
	rows     *mat.Dense
	checked  *abft.Matrix
}

func (b block) part(v []float64) *mat.VecDense { return mat.NewVecDense(b.to-b.from, v[b.from:b.to]) }

func newSolver(world *mpi.Comm, n int, faults *injector) *solver {
	mine := layout.Split([]int{blockCount(n)}, world.Size(), world.Rank())
	first := min(n, mine.Offset[0]*blockRows)
	size := min(n-first, mine.Size[0]*blockRows)
	s := &solver{world: world, faults: faults, n: n, box: layout.Box{Offset: []int{first}, Size: []int{size}}}
	for _, v := range []*[]float64{&s.x, &s.r, &s.p, &s.q} {
		*v = make([]float64, size)
	}
	for from := 0; from < size; from += blockRows {
		to := min(size, from+blockRows)
		s.blocks = append(s.blocks, block{from: from, to: to, rows: mat.NewDense(to-from, n, nil)})
	}
	return s
}

func blockCount(n int) int { return (n + blockRows - 1) / blockRows }

// state lists the variables of a checkpoint. The same list is used to save and to restore.
func (s *solver) state() []ckpt.Var {
	shape := []int{s.n}
	return []ckpt.Var{ckpt.Array("x", s.x, shape, s.box), ckpt.Array("r", s.r, shape, s.box), ckpt.Array("p", s.p, shape, s.box)}
}

// reset builds A and the state of step 0. It is collective.
func (s *solver) reset() (err error) {
	first := s.box.Offset[0]
	for k := range s.blocks {
		b := &s.blocks[k]
		b.rows.Apply(func(i, j int, _ float64) float64 { return coefficient(first+b.from+i, j) }, b.rows)
		if b.checked, err = abft.NewMatrix(b.rows); err != nil {
			return err
		}
	}
	for i := range s.x {
		b := source(first + i)
		s.x[i], s.r[i], s.p[i] = 0, b, b
	}
	s.bb, err = s.dot(s.r, s.r)
	s.step, s.rr = 0, s.bb
	return err
}

func (s *solver) residual() float64 { return math.Sqrt(s.rr / s.bb) }

// finished gives the same answer on all ranks.
func (s *solver) finished(lastStep int) bool { return s.step >= lastStep || s.residual() <= goal }

// advance takes one step. It is collective.
func (s *solver) advance() error {
	s.step++
	flip := s.faults.draw(s)
	flip.strike(inMatrix, inTwoRows)
	if err := s.multiply(s.p, flip); err != nil {
		return err
	}
	pq, err := s.dot(s.p, s.q)
	if err != nil {
		return err
	}
	alpha, before := s.rr/pq, s.rr
	for i := range s.x {
		s.x[i] += alpha * s.p[i]
		s.r[i] -= alpha * s.q[i]
	}
	if s.rr, err = s.dot(s.r, s.r); err != nil {
		return err
	}
	beta := s.rr / before
	for i := range s.p {
		s.p[i] = s.r[i] + beta*s.p[i]
	}
	flip.strike(inX, inR, inP)
	return nil
}

// check returns a fault unless the state has two properties that each step keeps:
// r = b - A·x, and p·r = r·r. Lasting damage to x or r breaks the first, and damage
// to p the second. It is collective.
func (s *solver) check() error {
	for _, b := range s.blocks {
		if err := s.note(b.checked.Scrub()); err != nil {
			return err
		}
	}
	if err := s.multiply(s.x, flip{}); err != nil {
		return err
	}
	for i := range s.q {
		s.q[i] = source(s.box.Offset[0]+i) - s.q[i] - s.r[i]
	}
	gap, err := s.dot(s.q, s.q)
	if err != nil {
		return err
	}
	if s.rr, err = s.dot(s.r, s.r); err != nil {
		return err
	}
	pr, err := s.dot(s.p, s.r)
	if err != nil {
		return err
	}
	// NaN fails both comparisons.
	if holds := gap <= drift*drift*s.bb; !holds {
		return fault("the residual does not fit the solution")
	}
	if holds := math.Abs(pr-s.rr) <= drift*s.rr; !holds {
		return fault("the direction does not fit the residual")
	}
	return nil
}

// multiply sets q to A·v. The next sum reports what it could not correct. It is collective.
func (s *solver) multiply(v []float64, flip flip) error {
	whole := make([]float64, s.n)
	copy(whole[s.box.Offset[0]:], v)
	if err := mpi.Allreduce(s.world, whole, mpi.Sum); err != nil { // All but one rank add 0, which is exact.
		return err
	}
	in := mat.NewVecDense(s.n, whole)
	// abft's MulVec would do both loops at once, but leave no moment for a flip.
	for _, b := range s.blocks {
		b.part(s.q).MulVec(b.rows, in)
	}
	flip.strike(inProduct)
	for _, b := range s.blocks {
		if err := s.note(b.checked.VerifyVec(b.part(s.q), in)); err != nil {
			return err
		}
	}
	return nil
}

// note counts the outcome of a call of abft. A rank must not leave the others because of a fault.
func (s *solver) note(done abft.Repairs, err error) error {
	switch {
	case errors.Is(err, abft.ErrCorrupt), errors.Is(err, abft.ErrNotFinite):
		s.uncorrected++
	case err != nil:
		return err
	case done.Total() > 0:
		s.corrected++
	}
	return nil
}

// dot returns u·v. The same reduction makes one rank's fault that of all. It is collective.
func (s *solver) dot(u, v []float64) (float64, error) {
	message := make([]float64, 2+blockCount(s.n))
	message[0], message[1] = float64(s.corrected), float64(s.uncorrected)
	s.corrected, s.uncorrected = 0, 0
	parts := message[2:]
	for i := range u {
		parts[(s.box.Offset[0]+i)/blockRows] += u[i] * v[i]
	}
	if err := mpi.Allreduce(s.world, message, mpi.Sum); err != nil {
		return 0, err
	}
	if message[1] > 0 {
		return 0, fault("a product cannot be corrected")
	}
	if message[0] > 0 {
		s.say("step %d: corrected in place", s.step)
	}
	var sum float64
	for _, part := range parts {
		sum += part
	}
	return sum, nil
}

// checksum hashes the bits and position of each element of x. It is collective.
func (s *solver) checksum() (uint64, error) {
	sum := []int64{0}
	for i, v := range s.x {
		sum[0] += int64(rand.NewPCG(math.Float64bits(v), uint64(s.box.Offset[0]+i)).Uint64())
	}
	err := mpi.Allreduce(s.world, sum, mpi.Sum)
	return uint64(sum[0]), err
}

// say prints a line on rank 0.
func (s *solver) say(format string, args ...any) {
	if s.world.Rank() == 0 {
		fmt.Printf(format+"\n", args...)
	}
}
