package mpiteam

import (
	"sync"
	"sync/atomic"

	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/mpi"
)

// A family is a team from New and all that are split from it, in a job that
// outlives its ranks. They fail together: a rank that leaves a call early may be
// awaited in any of them. In other jobs it is nil.
type family struct {
	origin *mpi.Comm // the program's
	failed atomic.Bool

	mu    sync.Mutex
	comms map[*mpi.Comm]bool
}

func newFamily(origin *mpi.Comm) *family {
	if !mpi.FaultTolerant() {
		return nil
	}
	return &family{origin: origin, comms: map[*mpi.Comm]bool{}}
}

// adopt adds a communicator that was just made from parent. It is collective
// over parent, since making one can fail on some ranks alone, which then could
// not revoke it.
func (f *family) adopt(comm, parent *mpi.Comm) error {
	if f == nil {
		return nil
	}
	f.mu.Lock()
	if f.comms[comm] = true; f.failed.Load() {
		_ = comm.Revoke() // as in fail
	}
	f.mu.Unlock()
	return f.check(parent.Barrier())
}

func (f *family) forget(comm *mpi.Comm) {
	if f != nil {
		f.mu.Lock()
		defer f.mu.Unlock()
		delete(f.comms, comm)
	}
}

// check returns err, and fails the family unless it is nil.
func (f *family) check(err error) error {
	if f != nil && err != nil {
		f.fail()
	}
	return err
}

func (f *family) fail() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.failed.Swap(true) {
		return
	}
	for comm := range f.comms {
		_ = comm.Revoke() // there is no other way to reach the ranks
	}
}

// Failed reports whether a call has failed on t or a team related to it, in a job
// that outlives its ranks. It is local and does not call MPI.
func Failed(t team.Team) bool {
	mine, ok := t.(*Team)
	return ok && mine.family != nil && mine.family.failed.Load()
}

// Probe is like Failed, but first fails the teams if the program has met a dead
// rank in its own calls, or has revoked the communicator that it gave to New. It
// is local.
func Probe(t team.Team) bool {
	if t, ok := t.(*Team); ok && t.family != nil && (t.comm.Broken() || t.family.origin.Broken()) {
		t.family.fail()
	}
	return Failed(t)
}
