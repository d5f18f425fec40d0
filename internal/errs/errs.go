// Package errs holds the sentinel errors, so that every layer can return them.
// Package ckpt exports and documents them.
package errs

import (
	"errors"
	"fmt"
)

// The sentinels.
var (
	ErrNoCheckpoint = errors.New("no checkpoint")
	ErrCorrupt      = errors.New("checkpoint is damaged")
	ErrMismatch     = errors.New("mismatch")
	ErrVersion      = errors.New("checkpoint needs a newer ckpt")
	ErrLocked       = errors.New("another job is writing the store")
	ErrExists       = errors.New("store already holds checkpoints")
	ErrSkip         = errors.New("checkpoint skipped by the program")
)

// Corrupt returns an ErrCorrupt with a formatted reason.
func Corrupt(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrCorrupt, fmt.Errorf(format, args...))
}

// Mismatch returns an ErrMismatch with a formatted reason.
func Mismatch(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrMismatch, fmt.Errorf(format, args...))
}

// ErrProgram marks what [Foreign] returns, on every rank. Users never test for it.
var ErrProgram = errors.New("the program's own error")

// Foreign marks an error that a program's callback returns, and that may come from
// another store. It then says nothing of this store: it is no damage to it, and
// no longer matches ErrNoCheckpoint, on which programs start afresh.
func Foreign(err error) error {
	if errors.Is(err, ErrCorrupt) || errors.Is(err, ErrNoCheckpoint) {
		return foreign{err}
	}
	return err
}

type foreign struct{ error }

func (f foreign) Is(target error) bool {
	return target == ErrProgram || target != ErrNoCheckpoint && errors.Is(f.error, target)
}

func (f foreign) As(target any) bool { return errors.As(f.error, target) }

// IsDamage reports whether err says that the checkpoint at hand is damaged.
func IsDamage(err error) bool { return errors.Is(err, ErrCorrupt) && !errors.Is(err, ErrProgram) }
