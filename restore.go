package ckpt

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/fetch"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/memory"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/tier/directory"
	"github.com/ckpt-go/ckpt/internal/vars"
)

// Restore loads vars from the newest good checkpoint and returns its step. The
// checkpoint may come from any number of ranks and any layout.
//
// It returns [ErrNoCheckpoint], and leaves vars alone, only if nothing was ever
// committed. If all checkpoints were renamed or removed, that is [ErrCorrupt],
// unless [Options.Fresh] is set. A damaged checkpoint is logged and passed over
// for the one before.
// Any other error is returned, and the variables' contents are then undefined.
// It is collective.
func (s *Store) Restore(vars ...Var) (step int, err error) {
	return s.RestoreFunc(func(c *Checkpoint) error { return c.Read(vars...) })
}

// RestoreFunc is [Store.Restore] for a program that must see what a checkpoint
// holds before it allocates. It calls load on every rank with the newest
// checkpoint, and again with the one before if that proves damaged or if any
// rank returns [ErrSkip]. A rank may return at any point: the others' calls on
// the checkpoint then fail, and none is left waiting.
//
// Any other error of load ends the restore and is returned. It marks nothing as
// damaged, and never matches [ErrNoCheckpoint], even if it comes from another
// store. It is collective.
func (s *Store) RestoreFunc(load func(*Checkpoint) error) (step int, err error) {
	if err := s.enter(methodRestore); err != nil {
		return 0, err
	}
	s.drainFlushes()
	// What is restored, or found damaged, may not be what the history knows.
	if s.group != nil {
		s.group.Forget()
	}
	if load == nil {
		load = func(*Checkpoint) error { return errors.New("the function is nil") }
	}
	began := time.Now()
	var m *format.Manifest
	passed := map[int]bool{}
	empty := false
	for again := true; again; {
		m, err = s.restoreNewest(load, passed)
		if again, empty = errors.Is(err, errPruned), errors.Is(err, errEmpty); empty {
			err = s.explainAbsence()
			again = err == nil
		}
	}
	// An empty store adds nothing to its history, where a loop of restarts would bury the last commit.
	if !empty {
		took := time.Since(began)
		s.record(Stats{Op: format.OpRestore, Skipped: len(passed), Stall: took, Durable: took, Err: err}.of(m))
	}
	if err != nil {
		return 0, fmt.Errorf("ckpt: restore from %s: %w", s.catalog.Dir, err)
	}
	s.unrestored = false
	s.ticker.saved(m.Step)
	return m.Step, nil
}

var (
	errEmpty = errors.New("the store is empty")
	// errPruned sends a reader back to the list: a running job has moved on.
	errPruned      = errors.New("the checkpoint was pruned while it was read")
	errUnassembled = errors.New("cannot put a local checkpoint together")
	// errOtherStep passes over a checkpoint that Options.RestoreStep rules out.
	errOtherStep = errors.New("another step")
)

// restoreNewest tries the checkpoints that are there now, newest first, and
// notes those that it passes over.
func (s *Store) restoreNewest(load func(*Checkpoint) error, passed map[int]bool) (*format.Manifest, error) {
	entries, err := team.Decide(s.team, s.catalog.Restorable)
	if err != nil {
		return nil, err
	}
	var rejected []error
	var otherSteps []int
	skipped := -1 // its copy in another tier is not offered again
	for i, e := range entries {
		if e.Sequence == skipped {
			continue
		}
		m, err := s.restoreOne(e, entries[i+1:], load)
		switch {
		case errors.Is(err, errOtherStep):
			otherSteps = append(otherSteps, m.Step)
			continue
		case err == nil:
			delete(passed, e.Sequence)
			return m, nil
		case errors.Is(err, ErrSkip):
			skipped = e.Sequence
		case errors.Is(err, errUnassembled) && !errors.Is(err, errs.ErrProgram) && i+1 < len(entries) && entries[i+1].Sequence == e.Sequence:
			s.log.Warn("ckpt: taking the flushed copy of a local checkpoint", "reason", err)
			continue
		}
		if err := s.reject(e, err); err != nil {
			return m, err
		}
		rejected, passed[e.Sequence] = append(rejected, err), true
	}
	switch {
	case len(rejected) > 0:
		return nil, fmt.Errorf("no checkpoint is usable: %w", errors.Join(rejected[:min(len(rejected), 5)]...))
	case s.opts.RestoreStep != nil:
		slices.Sort(otherSteps)
		return nil, fmt.Errorf("%w: CKPT_RESTORE_STEP is %d, but the store holds the steps %v", ErrMismatch, *s.opts.RestoreStep, slices.Compact(otherSteps))
	}
	return nil, errEmpty
}

// explainAbsence returns the error of a store that has nothing to restore, or nil
// if it has something by now.
func (s *Store) explainAbsence() error {
	_, err := team.Decide(s.team, func() (struct{}, error) { return struct{}{}, s.catalog.Absence() })
	switch {
	case err == nil:
		return nil
	case s.opts.Fresh && errors.Is(err, ErrCorrupt):
		s.log.Warn("ckpt: starting afresh", "dir", s.catalog.Dir, "reason", err)
		return ErrNoCheckpoint
	case !errors.Is(err, ErrNoCheckpoint):
		s.log.Error("ckpt: restore failed", "dir", s.catalog.Dir, "err", err)
		return err
	case s.opts.ReadOnly: // nothing has made the directory, so its name may be mistyped
		s.log.Warn("ckpt: there is nothing to restore", "dir", s.catalog.Dir, "reason", err)
		return err
	}
	return ErrNoCheckpoint
}

// reject deals with a checkpoint that did not load. It returns nil if the
// restore may go on to the one before.
func (s *Store) reject(e directory.Entry, cause error) error {
	damaged, skipped := errs.IsDamage(cause), errors.Is(cause, ErrSkip)
	s.outlive()
	gone, err := team.Decide(s.team, func() (bool, error) {
		if s.catalog.Lacks(e) {
			return true, nil
		}
		if damaged && s.writer != nil {
			s.writer.Condemn(e, cause)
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
	s.log.Warn("ckpt: passing over a checkpoint", "dir", s.catalog.PathOf(e), "reason", cause)
	return nil
}

// restoreOne offers one checkpoint to load. It returns the manifest, if it could be read.
func (s *Store) restoreOne(e directory.Entry, older []directory.Entry, load func(*Checkpoint) error) (*format.Manifest, error) {
	m, marked, err := s.shareManifest(s.team, e)
	if err != nil {
		return nil, err
	}
	if want := s.opts.RestoreStep; want != nil && m.Step != *want {
		return m, errOtherStep
	}
	if err := s.guard(e.Sequence); err != nil {
		return m, err
	}
	src, exposed := &fetch.Source{FS: s.catalog.FS, Dir: s.catalog.PathOf(e), Manifest: m}, false
	if e.State == directory.Local {
		if src, exposed, err = s.assemble(m); err != nil {
			return m, fmt.Errorf("%w: %w", errUnassembled, err)
		}
	}
	buffer, err := memory.Buffer(s.team, s.opts.Buffer)
	if err != nil {
		return m, err
	}
	reader, err := fetch.Open(s.team, src, vars.SourceMemory(src.Manifest, buffer))
	if err != nil {
		return m, err
	}
	var next []func() (*format.Manifest, error)
	for _, e := range older {
		next = append(next, func() (*format.Manifest, error) {
			m, _, err := directory.ReadManifest(s.catalog.FS, s.catalog.Path(e.Sequence))
			return m, err
		})
	}
	c := vars.NewReader(vars.ReaderConfig{Team: s.team, Manifest: m, Source: reader, Buffer: s.opts.Buffer, Scratch: s.scratch, Older: next})
	if marked {
		// The damage may have been a fault that has passed, or lie in a variable
		// that this program does not read.
		if err := c.Verify(); err != nil {
			return m, err
		}
		if s.writer != nil && extrasAreWhole(src) {
			s.writer.Acquit(e.Sequence)
		}
	}
	if err := c.Offer(func(r *vars.Reader) error { return load(&Checkpoint{r}) }); err != nil {
		return m, err
	}
	s.resumeTiers(src, exposed)
	return m, nil
}

// extrasAreWhole checks what only other readers need, such as HDF5's structure.
func extrasAreWhole(src *fetch.Source) bool {
	return !slices.ContainsFunc(src.Manifest.Extras, func(e format.Extent) bool { return src.CheckExtra(e) != nil })
}

// shareManifest reads a manifest on rank 0 and returns it on all ranks, along
// with whether the checkpoint is marked as damaged.
func (s *Store) shareManifest(t team.Team, e directory.Entry) (m *format.Manifest, marked bool, err error) {
	var data []byte
	marked, err = team.Decide(t, func() (marked bool, err error) {
		if m, data, err = s.catalog.Manifest(e); err == nil && e.State == directory.Committed {
			_, marked, err = directory.Damage(s.catalog.FS, s.catalog.PathOf(e))
		}
		return marked, err
	})
	if err != nil {
		return nil, false, err
	}
	if data, err = t.Bcast(data, 0); err == nil && m == nil {
		m, err = format.DecodeManifest(data, s.catalog.PathOf(e))
	}
	return m, marked, err
}
