package vars

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/layout"
)

// maxBackUp is the most bytes that a rank copies so that it can undo a read.
const maxBackUp = 16 << 20

// A fallback makes sure that a rejected checkpoint leaves nothing in the program's
// variables. The older checkpoint that is read next overwrites most of them, but
// not an Optional one that it lacks, nor the holes of a Sparse one. Such variables
// are backed up first. If they are too large for that, they are not touched until
// the whole checkpoint has been verified.
type fallback struct {
	undos    []func() error
	backedUp int // bytes
	verified bool
	// irreversible says that some rank has read a variable that it could not back
	// up. It is the same on all ranks.
	irreversible bool
}

// backUp calls the backUp function of v, and keeps what undoes the read.
func (f *fallback) backUp(v *Var, backUp func() (undo func() error, _ error)) error {
	undo, err := backUp()
	if err == nil {
		f.undos = append(f.undos, func() error { return v.memoryError(undo()) })
	}
	return err
}

// undo puts back what was backed up, and returns cause. If the restore would go
// on to an older checkpoint with parts of this one left, it returns an error that
// ends the restore instead. It is collective.
func (r *Reader) undo(cause error) error {
	var err error
	for _, undo := range slices.Backward(r.fallback.undos) {
		err = cmp.Or(err, undo())
	}
	if !errors.Is(cause, errs.ErrSkip) && !errs.IsDamage(cause) {
		return cause
	}
	if r.fallback.irreversible {
		return errs.Mismatch("%s, but a large Optional or Sparse variable has been read that an older checkpoint would not overwrite; "+
			"reject a checkpoint before reading those", cause.Error())
	}
	if err := team.Agree(r.Team, err); err != nil {
		return fmt.Errorf("%s, and what was read of it cannot be undone: %w", cause.Error(), err)
	}
	return cause
}

// prepareUndo readies the loads for a rejection of the checkpoint. MayRemain marks the
// arrays that an older checkpoint might not overwrite, and is the same on all
// ranks. It is collective.
func (r *Reader) prepareUndo(loads []*load, mayRemain []int64) error {
	f := &r.fallback
	if len(r.Older) == 0 || !slices.Contains(mayRemain, 1) {
		return nil
	}
	protected := true
	for _, l := range loads {
		switch {
		case mayRemain[l.stored.data] == 0 || l.backUp == nil:
		case f.backedUp+l.backUpSize > maxBackUp:
			protected = false
		default:
			f.backedUp += l.backUpSize
			l.failure = f.backUp(l.v, l.backUp)
			protected = protected && l.failure == nil
		}
	}
	if all, err := team.All(r.Team, protected); err != nil || all {
		return err
	}
	safe, err := team.Decide(r.Team, func() (bool, error) { return r.olderOverwrite(mayRemain), nil })
	if err != nil || safe {
		return err
	}
	err = r.Verify()
	f.irreversible = err == nil
	return err
}

// olderOverwrite reports whether every older checkpoint holds the marked arrays in full.
func (r *Reader) olderOverwrite(marked []int64) bool {
	for _, manifest := range r.Older {
		m, err := manifest()
		if err != nil {
			return false
		}
		full := map[string]bool{}
		for _, a := range m.Arrays {
			if a.Part == layout.PartData {
				full[a.Name] = !a.Sparse
			}
		}
		for i, a := range r.Manifest.Arrays {
			if marked[i] != 0 && !full[a.Name] {
				return false
			}
		}
	}
	return true
}

// Verify checks every chunk of the checkpoint, once. It is collective.
func (r *Reader) Verify() error {
	if r.fallback.verified {
		return nil
	}
	r.fallback.verified = true
	return r.Source.Verify()
}
