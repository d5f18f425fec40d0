package ckpt

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/team/mpiteam"
	"github.com/ckpt-go/ckpt/mpi"
)

// A method is a collective call on a Store. Ranks compare theirs before they
// communicate, since the messages of two different ones would abort the job.
type method int64

const (
	methodClose method = iota // the least, so that a reduction shows whether any rank closes
	methodSave
	methodSaveAsync
	methodSaveFiles
	methodFlush
	methodRestore
	methodImport
	methodTick // only the first; later ones have a team of their own
)

func (m method) String() string {
	return [...]string{"Close", "Save", "SaveAsync", "SaveFiles", "Flush", "Restore", "Import", "Tick"}[m]
}

// usable returns an error if collective calls on s would fail or crash.
func (s *Store) usable() error {
	if s == nil || s.team == nil || s.closed {
		return fmt.Errorf("ckpt: the store is not open: %w", fs.ErrClosed)
	}
	if mpiteam.Comm(s.team) != nil && !mpi.Running() {
		return errors.New("ckpt: MPI was finalized before the store was closed")
	}
	return nil
}

// enter begins a collective call: it finishes the background save, and makes
// sure that all ranks make that call.
func (s *Store) enter(m method) error {
	if err := s.usable(); err != nil {
		return err
	}
	failure := s.settle()
	if err := s.meet(m); err != nil && !errors.Is(failure, mpi.ErrRankFailed) {
		return errors.Join(failure, err)
	}
	return failure
}

// meet returns ErrMismatch unless all ranks pass the same method. A rank that is in
// Close will make no further call, so then the store closes on all.
func (s *Store) meet(m method) error {
	extremes := []int64{int64(m), -int64(m)}
	if err := s.team.Allreduce(extremes, team.Min); err != nil {
		return fmt.Errorf("ckpt: %v: %w", m, err)
	}
	least, greatest := method(extremes[0]), method(-extremes[1])
	if least == greatest {
		return nil
	}
	err := fmt.Errorf("ckpt: %w: some ranks call %v while others call %v", ErrMismatch, least, greatest)
	if least == methodClose && m != methodClose {
		return errors.Join(err, s.shutDown())
	}
	return err
}
