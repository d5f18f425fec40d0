package mpiteam

import (
	"sync"
	"sync/atomic"

	"github.com/ckpt-go/ckpt/mpi"
)

// A family is a team from New and all that are split from it. They fail together:
// a rank that leaves a call early may be awaited in any of them. Damaged data
// sounds an alarm in all, and a dead rank has them revoked.
type family struct {
	origin   *mpi.Comm // the program's
	tolerant bool      // the job outlives its ranks
	failed   atomic.Bool

	mu    sync.Mutex
	teams map[*Team]bool
	fault fault
}

func newFamily(origin *mpi.Comm) *family {
	return &family{origin: origin, tolerant: mpi.FaultTolerant(), teams: map[*Team]bool{}}
}

// adopt adds a team that was just made from parent. It is collective over parent.
//
// A death can fail the making on some ranks alone, and Open MPI crashes if it hears
// that a communicator is revoked while it still makes it. So no rank may revoke the
// team before all have made it, nor wait in it before all can revoke it.
func (f *family) adopt(t *Team, parent *mpi.Comm) error {
	if err := f.meet(parent); err != nil {
		return err
	}
	f.mu.Lock()
	if f.teams[t] = true; f.failed.Load() {
		_ = t.comm.Revoke() // as in fail
	}
	f.mu.Unlock()
	return f.meet(parent)
}

// meet is a barrier in a job that outlives its ranks.
func (f *family) meet(comm *mpi.Comm) error {
	if !f.tolerant {
		return nil
	}
	return f.check(comm.Barrier())
}

func (f *family) forget(t *Team) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.teams, t)
}

// check returns an error of MPI. Unless that is nil, it fails the family of a job
// that outlives its ranks.
func (f *family) check(err error) error {
	if f.tolerant && err != nil {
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
	for t := range f.teams {
		_ = t.comm.Revoke() // there is no other way to reach the ranks
	}
}

// Failed implements team.Team.
func (t *Team) Failed() bool { return t.family.failed.Load() }

// Probe implements team.Team. The program has met a death if MPI has reported one on
// the communicator that it gave to New, or if it has revoked that communicator.
func (t *Team) Probe() bool {
	if t.family.tolerant && (t.comm.Broken() || t.family.origin.Broken()) {
		t.family.fail()
	}
	return t.Failed()
}
