// Package portability tests where the library runs: under other MPIs, on a network
// file system, and in other people's modules.
package portability

import (
	"errors"
	"testing"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/internal/testing/testkit"
	"github.com/ckpt-go/ckpt/mpi"
)

func TestMain(m *testing.M) { mpitest.Main(m) }

// A state has a variable of each stored form, and knows its values at every step.
type state struct {
	u, fixed *testkit.Field
	rows     []int64
	time     float64
	comm     *mpi.Comm
}

const rowCount = 1000

func newState(comm *mpi.Comm) *state {
	return &state{u: testkit.SplitField("u", comm, 23, 50, 61), fixed: testkit.SplitField("fixed", comm, 300, 301), comm: comm}
}

func (s *state) vars() []ckpt.Var {
	return []ckpt.Var{s.u.Var(), s.fixed.Var(), ckpt.Rows("rows", &s.rows), ckpt.Value("time", &s.time)}
}

// at returns the variables, filled with the values of a step.
func (s *state) at(step int) []ckpt.Var {
	s.u.At(step)
	s.fixed.At(0)
	s.time, s.rows = testkit.Cell(0, step), nil
	for row := rowCount * s.comm.Rank() / s.comm.Size(); row < rowCount*(s.comm.Rank()+1)/s.comm.Size(); row++ {
		s.rows = append(s.rows, int64(row+step))
	}
	return s.vars()
}

// restore returns the store's newest step, and fails the job unless it is exact.
func restore(r *mpitest.Rank, store *ckpt.Store) int {
	r.Helper()
	s := newState(r.World)
	step, err := store.Restore(s.vars()...)
	r.Check(err)
	r.Check(errors.Join(s.u.Check(step), s.fixed.Check(0)))
	counts := []int64{int64(len(s.rows))}
	first, err := mpi.Exscan(r.World, counts)
	r.Check(errors.Join(err, mpi.Allreduce(r.World, counts, mpi.Sum)))
	if counts[0] != rowCount || s.time != testkit.Cell(0, step) {
		r.Fatalf("step %d has %d rows and the time %v", step, counts[0], s.time)
	}
	for i, row := range s.rows {
		if want := first[0] + int64(i+step); row != want {
			r.Fatalf("step %d: a row holds %d, want %d", step, row, want)
		}
	}
	return step
}

// restoreExactly fails the job unless the newest checkpoint in dir is exact and of the given step.
func restoreExactly(r *mpitest.Rank, dir string, want int) {
	r.Helper()
	store := testkit.Open(r, dir, ckpt.Options{ReadOnly: true})
	if step := restore(r, store); step != want {
		r.Fatalf("%s: restored step %d, want %d", dir, step, want)
	}
	r.Check(store.Close())
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
