package ckpt

import (
	"errors"
	"slices"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/tier/directory"
	"github.com/ckpt-go/ckpt/layout"
)

// maxKept is the most bytes that a rank copies so that it can undo a read.
const maxKept = 16 << 20

// A fallback sees to it that a rejected checkpoint leaves nothing behind. The
// one before overwrites most variables, but not an Optional one that it lacks,
// nor the holes of a Sparse one. Those are copied first or, if they are large,
// are not touched until the whole checkpoint has been verified.
type fallback struct {
	older    []int // the checkpoints that would be tried next
	undos    []func()
	kept     int
	verified bool
	// committed says that a large one has been read, on some rank. It is the same on all.
	committed bool
}

// undo puts back what was copied. It returns cause or, if the restore would go on
// to an older checkpoint with parts of this one left, an error that ends it.
func (f *fallback) undo(cause error) error {
	for _, undo := range slices.Backward(f.undos) {
		undo()
	}
	if f.committed && (errors.Is(cause, ErrSkip) || errs.IsDamage(cause)) {
		return errs.Mismatch("%s, but a large Optional or Sparse variable has been read that an older checkpoint would not overwrite; "+
			"reject a checkpoint before reading those", cause.Error())
	}
	return cause
}

// protect prepares for the rejection of the checkpoint after loads. The arrays
// that any rank has marked as risky are the same on all. It is collective.
func (c *Checkpoint) protect(loads []*load, risky []int64) error {
	f := &c.fallback
	if len(f.older) == 0 || !slices.Contains(risky, 1) {
		return nil
	}
	tooLarge := []int64{0}
	for _, l := range loads {
		switch {
		case risky[l.stored.data] == 0:
		case f.kept+l.size > maxKept:
			tooLarge[0] = 1
		default:
			f.kept += l.size
			f.undos = append(f.undos, l.keep())
		}
	}
	if err := c.team.Allreduce(tooLarge, team.Max); err != nil || tooLarge[0] == 0 {
		return err
	}
	safe, err := team.Decide(c.team, func() (bool, error) { return c.olderOverwrite(risky), nil })
	if err != nil || safe {
		return err
	}
	err = c.verify()
	f.committed = err == nil
	return err
}

// olderOverwrite reports whether every older checkpoint holds the marked arrays in full.
func (c *Checkpoint) olderOverwrite(marked []int64) bool {
	for _, sequence := range c.fallback.older {
		m, _, err := directory.ReadManifest(c.store.catalog.FS, c.store.catalog.Path(sequence))
		if err != nil {
			return false
		}
		full := map[string]bool{}
		for _, a := range m.Arrays {
			if a.Part == layout.PartData {
				full[a.Name] = !a.Sparse
			}
		}
		for i, a := range c.manifest.Arrays {
			if marked[i] != 0 && !full[a.Name] {
				return false
			}
		}
	}
	return true
}

// verify checks every chunk of the checkpoint, once. It is collective.
func (c *Checkpoint) verify() error {
	if c.fallback.verified {
		return nil
	}
	c.fallback.verified = true
	return c.source.Verify()
}
