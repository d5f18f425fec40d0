package ckpt

import (
	"errors"

	ivars "github.com/ckpt-go/ckpt/internal/vars"
)

// Restore loads vars from the newest good checkpoint and returns its step. The
// checkpoint may come from any number of ranks and any layout.
//
// It returns [ErrNoCheckpoint], and leaves vars alone, only if nothing was ever
// committed. If all checkpoints were renamed or removed, that is [ErrCorrupt],
// unless [Options.Fresh] is set. A fresh start moves the contents of [Appended]
// files aside. A damaged checkpoint is logged and passed over for the one before.
// Any other error is returned, and the variables' contents are then undefined.
// It is collective.
func (s *Store) Restore(vars ...Var) (step int, err error) {
	return s.engine().Restore(func(r *ivars.Reader) error { return r.Read(unwrap(vars)) }, unwrap(vars)...)
}

// RestoreFunc is [Store.Restore] for a program that must see what a checkpoint
// holds before it allocates. It calls load on every rank with the newest
// checkpoint, and again with the one before if that proves damaged or if any
// rank returns [ErrSkip]. A rank may return at any point: the others' calls on
// the checkpoint then fail, and none is left waiting. If a local tier's copy of a
// checkpoint proves damaged, the next one offered may be its flushed copy.
//
// Any other error of load ends the restore and is returned. It marks nothing as
// damaged, and never matches [ErrNoCheckpoint], even if it comes from another
// store. It is collective.
func (s *Store) RestoreFunc(load func(*Checkpoint) error) (step int, err error) {
	return s.engine().Restore(func(r *ivars.Reader) error {
		if load == nil {
			return errors.New("the function is nil")
		}
		return load(&Checkpoint{r})
	})
}
