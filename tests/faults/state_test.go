package faults

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/cli/inspect"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/internal/testing/testkit"
	"github.com/ckpt-go/ckpt/internal/tier/directory"
	"github.com/ckpt-go/ckpt/internal/vfs"
	"github.com/ckpt-go/ckpt/layout"
	"github.com/ckpt-go/ckpt/mpi"
)

var silent = slog.New(slog.DiscardHandler)

// errInexact is the one unforgivable outcome.
var errInexact = errors.New("restored values differ from the saved ones")

// A state is a program's variables. One of them never changes, so that
// incremental checkpoints share files.
type state struct {
	moving, fixed *testkit.Field
	step          int
}

// newState returns the caller's part of a state, or all of it if comm is nil.
func newState(comm *mpi.Comm, cells int) *state {
	field := func(name string, shape ...int) *testkit.Field {
		if comm == nil {
			return testkit.NewField(name, shape, layout.Whole(shape))
		}
		return testkit.SplitField(name, comm, shape...)
	}
	return &state{moving: field("moving", cells/30, 30), fixed: field("fixed", cells/10)}
}

func (s *state) vars() []ckpt.Var {
	return []ckpt.Var{s.moving.Var(), s.fixed.Var(), ckpt.Value("step", &s.step)}
}

// at returns the variables with their values at a step. Steps start at 1.
func (s *state) at(step int) []ckpt.Var {
	s.moving.At(step)
	s.fixed.At(0)
	s.step = step
	return s.vars()
}

// restore returns the step that a store holds, or 0 if it is empty.
func (s *state) restore(store *ckpt.Store) (int, error) {
	clear(s.moving.Data)
	clear(s.fixed.Data)
	s.step = 0
	step, err := store.Restore(s.vars()...)
	if errors.Is(err, ckpt.ErrNoCheckpoint) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	if err := cmp.Or(s.moving.Check(step), s.fixed.Check(0)); err != nil || s.step != step {
		return 0, errors.Join(fmt.Errorf("%w: step %d holds the value %d", errInexact, step, s.step), err)
	}
	return step, nil
}

// peek is restore for a store that is not open. It changes nothing there.
func (s *state) peek(dir string, opts ckpt.Options) (int, error) {
	opts.ReadOnly, opts.Logger = true, silent
	store, err := ckpt.Open(dir, opts)
	if err != nil {
		return 0, err
	}
	step, err := s.restore(store)
	return step, errors.Join(err, store.Close())
}

// whole returns an error unless each committed checkpoint in a store verifies,
// but for the one whose step was damaged on purpose.
func whole(dir string, damaged int) error {
	store := directory.Store{FS: vfs.Routed(vfs.OS{}), Dir: dir}
	sequences, err := store.List()
	for _, sequence := range sequences {
		path := store.Path(sequence)
		v := inspect.Checkpoint{FS: store.FS, Dir: path}.Verify(false, func(int64) {})
		if v.Health != inspect.OK && (v.Step == nil || *v.Step != damaged) {
			return fmt.Errorf("%s is committed but not whole: %v", path, v.Problems)
		}
	}
	return err
}

// tidy returns an error if a store holds debris, or more checkpoints than opts keep.
func tidy(dir string, opts ckpt.Options) error {
	entries, err := directory.Store{FS: vfs.OS{}, Dir: dir}.Entries()
	most := opts.Keep
	if opts.Incremental == ckpt.On {
		most++ // one that shares no file with the newest
	}
	for i, e := range entries {
		if e.State != directory.Committed || i >= most {
			return fmt.Errorf("debris is left: %s among %v", e.Name(), entries)
		}
	}
	return err
}

// holds fails the job unless a restart gives one of the steps.
func (s *state) holds(r *mpitest.Rank, dir string, steps ...int) {
	r.Helper()
	step, err := s.peek(dir, ckpt.Options{})
	if err = cmp.Or(err, promise{Steps: steps}.check(step)); err != nil {
		r.Fatalf("%s: %v", dir, err)
	}
}

// anyRank reports whether some rank passes true.
func anyRank(r *mpitest.Rank, mine bool) bool {
	all, err := mpi.Allgather(r.World, []bool{mine})
	r.Check(err)
	return slices.Contains(all, true)
}
