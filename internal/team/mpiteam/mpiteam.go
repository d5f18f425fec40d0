// Package mpiteam implements team.Team over an MPI communicator.
//
// It checks what one rank sends another where it arrives. Damaged data is never
// delivered: the call fails on all its ranks, and so does every later call of the
// teams that come from the same New.
package mpiteam

import (
	"github.com/ckpt-go/ckpt/internal/clock"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/mpi"
)

// A member is one rank's handle on a team. It implements team.Team, and owns an MPI communicator.
type member struct {
	comm    *mpi.Comm
	related *relatedTeams
	dog     *clock.Watchdog
	sharing *sharing // nil except between ShareBuffers and its end

	// The lock of the related teams guards these.
	calls int   // the number of calls in progress
	alarm *vote // the next vote, if it was cast early
	err   error // of the first call that failed
}

// New returns a team on a duplicate of comm. It is collective.
func New(comm *mpi.Comm) (team.Team, error) {
	origin := member{comm: comm, related: newRelatedTeams(comm)}
	return origin.child(comm.Dup)
}

func (t *member) Watch(dog *clock.Watchdog) { t.dog = dog }

func (*member) Host() string { return team.Solo.Host() }

func (t *member) Can() team.Abilities {
	return team.Abilities{Concurrent: mpi.ThreadMultiple(), FaultTolerant: t.related.tolerant}
}

// watch reports a long wait from two ranks only: all ranks wait alike, and one
// of the two may be the rank that has not arrived.
func (t *member) watch(call string) (done func()) {
	if t.Rank() > 1 {
		return func() {}
	}
	return t.dog.Watch("MPI_"+call, "other ranks")
}

func (t *member) Rank() int { return t.comm.Rank() }

func (t *member) Size() int { return t.comm.Size() }

func (t *member) Split(color int) (team.Team, error) {
	return t.split("Comm_split", func() (*mpi.Comm, error) { return t.comm.Split(color, t.Rank()) })
}

func (t *member) SplitNode() (team.Team, error) { return t.split("Comm_split_type", t.comm.SplitNode) }

func (t *member) split(name string, create func() (*mpi.Comm, error)) (child team.Team, _ error) {
	err := t.call(name, nil, func() (_ fault, err error) {
		child, err = t.child(create)
		return 0, err
	})
	return child, err
}

func (t *member) child(create func() (*mpi.Comm, error)) (team.Team, error) {
	comm, err := create()
	if err != nil {
		return nil, t.related.check(err)
	}
	child := &member{comm: comm, related: t.related, dog: t.dog}
	if err := t.related.adopt(child, t.comm); err != nil {
		return nil, err // comm is not freed, since another rank may yet revoke it
	}
	return child, nil
}

func (t *member) Free() error {
	t.related.forget(t)
	if !t.settled() {
		return nil // MPI still uses the communicator
	}
	return t.comm.Free()
}
