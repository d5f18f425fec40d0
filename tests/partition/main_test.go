// Package partition tests restarts on a new partition and by a changed program,
// through the public API, in real MPI jobs.
package partition

import (
	"testing"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/internal/testing/testkit"
	"github.com/ckpt-go/ckpt/mpi"
)

func TestMain(m *testing.M) { mpitest.Main(m) }

// A site is a store as one rank of a job, perhaps a smaller one, sees it.
type site struct {
	*mpitest.Rank
	*ckpt.Store
	comm        *mpi.Comm
	rank, ranks int
}

// on runs body on the first n ranks, with a store that is open there.
func on(r *mpitest.Rank, n int, dir string, opts ckpt.Options, body func(site)) {
	testkit.OnFirst(r, n, func(comm *mpi.Comm) {
		opts.Comm = comm
		s := site{r, testkit.Open(r, dir, opts), comm, comm.Rank(), comm.Size()}
		body(s)
		r.Check(s.Close())
	})
}

func (s site) restore(vars ...ckpt.Var) {
	s.Helper()
	_, err := s.Restore(vars...)
	s.Check(err)
}

// mismatch requires the same ErrMismatch, with the given parts, on every rank.
func (s site) mismatch(err error, parts ...string) {
	s.Helper()
	testkit.SameError(s.Rank, s.comm, err, ckpt.ErrMismatch, parts...)
}

// refuses requires a restore to be such a mismatch.
func (s site) refuses(vars []ckpt.Var, parts ...string) {
	s.Helper()
	_, err := s.Restore(vars...)
	s.mismatch(err, parts...)
}

func list(vars ...ckpt.Var) []ckpt.Var { return vars }
