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
