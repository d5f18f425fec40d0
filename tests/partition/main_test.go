// Package partition tests restarts on a new partition and by a changed program,
// through the public API, in real MPI jobs. It is a small sample: internal/vars tests
// the same in process, with many more cases.
package partition

import (
	"testing"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/internal/testing/testkit"
	"github.com/ckpt-go/ckpt/mpi"
)

func TestMain(m *testing.M) { mpitest.Main(m) }

// A store is a ckpt.Store as one rank of a job, perhaps a smaller one, sees it.
type store struct {
	*mpitest.Rank
	*ckpt.Store
	comm        *mpi.Comm
	rank, ranks int
}

// on runs body on the first n ranks, with a store that is open there.
func on(r *mpitest.Rank, n int, dir string, opts ckpt.Options, body func(store)) {
	testkit.OnFirst(r, n, func(comm *mpi.Comm) {
		opts.Comm = comm
		s := store{r, testkit.Open(r, dir, opts), comm, comm.Rank(), comm.Size()}
		body(s)
		r.Check(s.Close())
	})
}

func (s store) restore(vars ...ckpt.Var) {
	s.Helper()
	_, err := s.Restore(vars...)
	s.Check(err)
}

// mismatch requires the same ErrMismatch, with the given parts, on every rank.
func (s store) mismatch(err error, parts ...string) {
	s.Helper()
	testkit.SameError(s.Rank, s.comm, err, ckpt.ErrMismatch, parts...)
}

// refuses requires a restore to be such a mismatch.
func (s store) refuses(vars []ckpt.Var, parts ...string) {
	s.Helper()
	_, err := s.Restore(vars...)
	s.mismatch(err, parts...)
}

func list(vars ...ckpt.Var) []ckpt.Var { return vars }

// sampleModes returns one mode of each layout, which differ in their other settings
// too. Package tests saves every kind of variable in all modes.
func sampleModes() (sample []testkit.Mode) {
	for i, m := range testkit.AllModes() {
		if i%5 == 0 { // a layout has four modes
			sample = append(sample, m)
		}
	}
	return sample
}
