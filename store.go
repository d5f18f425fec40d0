package ckpt

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"

	"github.com/ckpt-go/ckpt/internal/engine"
	"github.com/ckpt-go/ckpt/internal/setup"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/team/mpiteam"
	"github.com/ckpt-go/ckpt/mpi"
)

// A Store is a directory of checkpoints, open on a set of ranks.
type Store struct{ e *engine.Engine }

// engine returns nil for a store that was never opened. The methods of a nil engine
// return an error that says so.
func (s *Store) engine() *engine.Engine {
	if s == nil {
		return nil
	}
	return s.e
}

// Open opens the store in dir, which all nodes must see, and creates it if
// needed. If the program imports package s3, dir may be a URL such as
// s3://bucket/run. Open fails with [ErrLocked] while another job writes there. It is
// collective over opts.Comm.
func Open(dir string, opts Options) (*Store, error) {
	process := setup.ThisProcess(team.Solo, cmp.Or(opts.Logger, slog.Default()))
	if opts.Comm != nil || mpi.Running() || mpi.Launched() {
		world, err := mpi.World() // which also tells whether MPI still runs
		if err == nil {
			process.Team, err = mpiteam.New(cmp.Or(opts.Comm, world))
		}
		if err != nil {
			return nil, fmt.Errorf("ckpt: open %s: %w", dir, err)
		}
		process.Check = checkMPI
	}
	e, err := setup.Open(process, dir, opts.internal())
	if err != nil {
		return nil, err
	}
	return &Store{e}, nil
}

func checkMPI() error {
	if !mpi.Running() {
		return errors.New("ckpt: MPI was finalized before the store was closed")
	}
	return nil
}

// Close finishes background work, returns its error, and releases the store. With
// a local tier, it first brings the newest checkpoint to the main directory. It then waits
// until [Options.Archive] holds all milestones, unless the job stops for a deadline or a
// signal. Call it before MPI is finalized. Further calls do nothing.
//
// Close is collective. If some ranks save, restore or flush instead, both their call
// and Close return [ErrMismatch], and the store closes on all ranks.
//
// In a job that survives the death of a rank, Close then waits for no other rank to
// call it. It releases everything, and returns an error that matches [mpi.ErrRankFailed].
func (s *Store) Close() error { return s.engine().Close() }
