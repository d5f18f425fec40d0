package ckpt

import "github.com/ckpt-go/ckpt/internal/errs"

// Errors match these, or the system's own such as syscall.ENOSPC, through
// errors.Is on every rank.
var (
	// ErrNoCheckpoint means that nothing was ever committed to the store: it is
	// a fresh start. Checkpoints that cannot be read never give it.
	ErrNoCheckpoint = errs.ErrNoCheckpoint
	// ErrCorrupt means that stored bytes are missing or fail their checksum.
	ErrCorrupt = errs.ErrCorrupt
	// ErrMismatch means that the variables do not fit each other or the checkpoint.
	ErrMismatch = errs.ErrMismatch
	// ErrVersion means that a newer release wrote the checkpoint.
	ErrVersion = errs.ErrVersion
	// ErrLocked means that another job is writing the store.
	ErrLocked = errs.ErrLocked
	// ErrExists refuses a save into a store whose checkpoints were not restored.
	// See [Options.Fresh].
	ErrExists = errs.ErrExists
	// ErrSkip is what the function given to [Store.RestoreFunc] returns to be
	// offered the checkpoint before.
	ErrSkip = errs.ErrSkip
)
