// Package mpiteam implements team.Team over an MPI communicator.
package mpiteam

import (
	"encoding/binary"
	"errors"

	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/watchdog"
	"github.com/ckpt-go/ckpt/mpi"
)

// A Team is a team.Team that owns an MPI communicator.
type Team struct {
	comm      *mpi.Comm
	family    *family
	dog       *watchdog.Watchdog
	exchanges int
	inbox     []byte
}

// New returns a team on a duplicate of comm. It is collective.
func New(comm *mpi.Comm) (team.Team, error) {
	origin := Team{comm: comm, family: newFamily(comm)}
	return origin.child(comm.Dup())
}

// Watch has dog report the long waits of t, and of the teams split from it.
func Watch(t team.Team, dog *watchdog.Watchdog) {
	if t, ok := t.(*Team); ok {
		t.dog = dog
	}
}

// Comm returns the communicator behind t, or nil if t does not use MPI.
func Comm(t team.Team) *mpi.Comm {
	if t, ok := t.(*Team); ok {
		return t.comm
	}
	return nil
}

// watch reports a long wait from two ranks only: all ranks wait alike, and one
// of the two may be the rank that has not arrived.
func (t *Team) watch(call string) (done func()) {
	if t.Rank() > 1 {
		return func() {}
	}
	return t.dog.Watch("MPI_"+call, "other ranks")
}

// Rank implements team.Team.
func (t *Team) Rank() int { return t.comm.Rank() }

// Size implements team.Team.
func (t *Team) Size() int { return t.comm.Size() }

// Bcast implements team.Team.
func (t *Team) Bcast(data []byte, root int) ([]byte, error) {
	defer t.watch("Bcast")()
	// Most data is short enough to travel with its length.
	first := make([]byte, 512)
	inline := first[8:]
	if t.Rank() == root {
		binary.LittleEndian.PutUint64(first, uint64(len(data)))
		copy(inline, data)
	}
	if err := mpi.Bcast(t.comm, first, root); err != nil {
		return nil, t.family.check(err)
	}
	if t.Rank() != root {
		data = make([]byte, binary.LittleEndian.Uint64(first))
		copy(data, inline)
	}
	return data, t.family.check(mpi.Bcast(t.comm, data[min(len(data), len(inline)):], root))
}

var ops = [...]mpi.Op{team.Sum: mpi.Sum, team.Min: mpi.Min, team.Max: mpi.Max}

// Allreduce implements team.Team.
func (t *Team) Allreduce(values []int64, op team.Op) error {
	defer t.watch("Allreduce")()
	return t.family.check(mpi.Allreduce(t.comm, values, ops[op]))
}

// Exscan implements team.Team.
func (t *Team) Exscan(values []int64) ([]int64, error) {
	defer t.watch("Exscan")()
	sums, err := mpi.Exscan(t.comm, values)
	return sums, t.family.check(err)
}

// StartMax implements team.Team.
func (t *Team) StartMax(values []int64) (func(wait bool) (bool, error), error) {
	request, err := mpi.Iallreduce(t.comm, values, mpi.Max)
	return func(wait bool) (bool, error) {
		done, err := request.Test()
		if done || !wait {
			return done, t.family.check(err)
		}
		defer t.watch("Iallreduce")()
		return true, t.family.check(request.Wait())
	}, t.family.check(err)
}

// Split implements team.Team.
func (t *Team) Split(color int) (team.Team, error) {
	defer t.watch("Comm_split")()
	return t.child(t.comm.Split(color, t.Rank()))
}

// SplitNode implements team.Team.
func (t *Team) SplitNode() (team.Team, error) {
	defer t.watch("Comm_split_type")()
	return t.child(t.comm.SplitNode())
}

func (t *Team) child(comm *mpi.Comm, err error) (team.Team, error) {
	if err != nil {
		return nil, t.family.check(err)
	}
	child := &Team{comm: comm, family: t.family, dog: t.dog}
	if err := t.family.adopt(comm, t.comm); err != nil {
		return nil, errors.Join(err, child.Free())
	}
	return child, nil
}

// Free implements team.Team.
func (t *Team) Free() error {
	t.family.forget(t.comm)
	return t.comm.Free()
}
