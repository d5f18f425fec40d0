package mpiteam

import (
	"sync"
	"sync/atomic"

	"github.com/ckpt-go/ckpt/mpi"
)

// relatedTeams are a team from New and all teams that are split from it. They fail
// together, because a rank that leaves a call early may be awaited in any of them.
// Damaged data sounds an alarm in all of them, and a rank's death revokes them all.
type relatedTeams struct {
	origin   *mpi.Comm // the communicator that the program gave to New
	tolerant bool      // the job survives the death of a rank
	failed   atomic.Bool

	mu    sync.Mutex
	teams map[*member]bool
	fault fault
}

func newRelatedTeams(origin *mpi.Comm) *relatedTeams {
	return &relatedTeams{origin: origin, tolerant: mpi.FaultTolerant(), teams: map[*member]bool{}}
}

// adopt adds a team that was just made from parent. It is collective over parent.
//
// A death can fail the making on some ranks alone, and Open MPI crashes if it hears
// that a communicator is revoked while it still makes it. So no rank may revoke the
// team before all have made it, nor wait in it before all can revoke it.
func (r *relatedTeams) adopt(t *member, parent *mpi.Comm) error {
	if err := r.meet(parent); err != nil {
		return err
	}
	r.mu.Lock()
	r.teams[t] = true
	if r.failed.Load() {
		_ = t.comm.Revoke() // as in fail
	}
	r.mu.Unlock()
	return r.meet(parent)
}

// meet is a barrier in a fault-tolerant job, and does nothing in any other.
func (r *relatedTeams) meet(comm *mpi.Comm) error {
	if !r.tolerant {
		return nil
	}
	return r.check(comm.Barrier())
}

func (r *relatedTeams) forget(t *member) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.teams, t)
}

// check returns err, the result of a call of MPI. In a fault-tolerant job an error may
// mean that a rank has died, so it fails all the teams.
func (r *relatedTeams) check(err error) error {
	if r.tolerant && err != nil {
		r.fail()
	}
	return err
}

func (r *relatedTeams) fail() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.failed.Swap(true) {
		return
	}
	for t := range r.teams {
		_ = t.comm.Revoke() // there is no other way to reach the ranks
	}
}

func (t *member) Failed() bool { return t.related.failed.Load() }

// Probe implements team.Team. The program has met a death if MPI has reported one on
// the communicator that it gave to New, or if it has revoked that communicator.
func (t *member) Probe() bool {
	if t.related.tolerant && (t.comm.Broken() || t.related.origin.Broken()) {
		t.related.fail()
	}
	return t.Failed()
}
