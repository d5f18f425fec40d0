package ckpt

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ckpt-go/ckpt/aggregate"
	"github.com/ckpt-go/ckpt/internal/catalog"
	"github.com/ckpt-go/ckpt/internal/fetch"
	"github.com/ckpt-go/ckpt/internal/index"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/layout"
)

// Restore loads vars from the newest good checkpoint and returns its step. The
// checkpoint may come from any number of ranks and any layout.
//
// It returns [ErrNoCheckpoint], and leaves vars alone, only if nothing was ever
// committed. A damaged checkpoint is logged and passed over for the one before.
// Any other error is returned, and the variables' contents are then undefined.
// It is collective.
func (s *Store) Restore(vars ...Var) (step int, err error) {
	return s.RestoreFunc(func(c *Checkpoint) error { return c.Read(vars...) })
}

// RestoreFunc is [Store.Restore] for a program that must see what a checkpoint
// holds before it allocates. It calls load on every rank with the newest
// checkpoint, and again with the one before if that proves damaged or if any
// rank returns [ErrSkip]. A rank may return at any point: the others' calls on
// the checkpoint then fail, and none is left waiting. It is collective.
func (s *Store) RestoreFunc(load func(*Checkpoint) error) (step int, err error) {
	if err := s.usable(); err != nil {
		return 0, err
	}
	if err := s.settle(); err != nil {
		return 0, err
	}
	// What is restored, or found damaged, may not be what the history knows.
	s.history = aggregate.History{}
	if load == nil {
		load = func(*Checkpoint) error { return errors.New("the function is nil") }
	}
	for {
		if step, err = s.restoreNewest(load); !errors.Is(err, errPruned) {
			break
		}
	}
	if err != nil {
		return 0, fmt.Errorf("ckpt: restore from %s: %w", s.catalog.Dir, err)
	}
	s.unrestored = false
	return step, nil
}

var (
	// errPruned sends a reader back to the list: a running job has moved on.
	errPruned = errors.New("the checkpoint was pruned while it was read")
	// errOtherStep passes over a checkpoint that Options.RestoreStep rules out.
	errOtherStep = errors.New("another step")
)

// restoreNewest tries the checkpoints that are there now, newest first.
func (s *Store) restoreNewest(load func(*Checkpoint) error) (int, error) {
	sequences, err := team.Decide(s.team, s.catalog.List)
	if err != nil {
		return 0, err
	}
	var rejected []error
	var otherSteps []int
	for i, sequence := range sequences {
		step, err := s.restoreOne(sequence, sequences[i+1:], load)
		switch {
		case errors.Is(err, errOtherStep):
			otherSteps = append(otherSteps, step)
			continue
		case err == nil:
			return step, nil
		}
		if err := s.reject(sequence, err); err != nil {
			return 0, err
		}
		rejected = append(rejected, err)
	}
	switch {
	case len(rejected) > 0:
		return 0, fmt.Errorf("no checkpoint is usable: %w", errors.Join(rejected[:min(len(rejected), 5)]...))
	case s.opts.RestoreStep != nil:
		slices.Sort(otherSteps)
		return 0, fmt.Errorf("%w: CKPT_RESTORE_STEP is %d, but the store holds the steps %v", ErrMismatch, *s.opts.RestoreStep, otherSteps)
	}
	return 0, ErrNoCheckpoint
}

// reject deals with a checkpoint that did not load. It returns nil if the
// restore may go on to the one before.
func (s *Store) reject(sequence int, cause error) error {
	damaged, skipped := errors.Is(cause, ErrCorrupt), errors.Is(cause, ErrSkip)
	gone, err := team.Decide(s.team, func() (bool, error) {
		if s.catalog.Gone(sequence) {
			return true, nil
		}
		if damaged && s.writer != nil {
			s.writer.Condemn(sequence, cause)
		}
		return false, nil
	})
	switch {
	case err != nil:
		return err
	case gone:
		return errPruned
	case !damaged && !skipped:
		return cause
	}
	s.log.Warn("ckpt: passing over a checkpoint", "dir", s.catalog.Path(sequence), "reason", cause)
	return nil
}

// restoreOne offers one checkpoint to load.
func (s *Store) restoreOne(sequence int, older []int, load func(*Checkpoint) error) (step int, _ error) {
	dir := s.catalog.Path(sequence)
	m, marked, err := s.shareManifest(dir)
	if err != nil {
		return 0, err
	}
	if want := s.opts.RestoreStep; want != nil && m.Step != *want {
		return m.Step, errOtherStep
	}
	reader, err := fetch.Open(s.team, &fetch.Source{FS: s.catalog.FS, Dir: dir, Manifest: m}, s.opts.Buffer)
	if err != nil {
		return 0, err
	}
	c := newCheckpoint(s, m, reader, older)
	if marked {
		// The damage may have been a fault that has passed, or lie in a variable
		// that this program does not read.
		if err := c.verify(); err != nil {
			return 0, err
		}
		if s.writer != nil {
			s.writer.Acquit(sequence)
		}
	}
	return m.Step, c.offer(load)
}

// shareManifest reads a manifest on rank 0 and returns it on all ranks, along
// with whether the checkpoint is marked as damaged.
func (s *Store) shareManifest(dir string) (m *layout.Manifest, marked bool, err error) {
	var data []byte
	marked, err = team.Decide(s.team, func() (marked bool, err error) {
		if m, data, err = catalog.ReadManifest(s.catalog.FS, dir); err == nil {
			_, marked, err = catalog.Damage(s.catalog.FS, dir)
		}
		return marked, err
	})
	if err != nil {
		return nil, false, err
	}
	if data, err = s.team.Bcast(data, 0); err == nil && m == nil {
		m, err = index.DecodeManifest(data, dir)
	}
	return m, marked, err
}
