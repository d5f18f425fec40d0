package ckpt

import (
	"os"

	"github.com/ckpt-go/ckpt/internal/vars"
)

// Appended is a regular file that the program appends to, such as a log or a time
// series. One rank passes the file, and the others pass nil or leave the name out.
// Open it without O_TRUNC, and flush any buffer in front of it before each save.
//
// A save syncs the file, and records its length and a checksum but not its contents.
// A restore brings it back to that length, whichever rank holds it then, and leaves
// f ready for appending. What it cuts off goes to a new file PATH.cut-N. It cuts
// only after all ranks have accepted the checkpoint, and never with [Options.ReadOnly].
// A file that is too short, or whose checksum differs, is [ErrMismatch].
//
// When [Store.Restore] returns [ErrNoCheckpoint], it has moved all contents aside.
// [Store.RestoreFunc] has not, since it never saw the variable: call Restore next.
func Appended(name string, f *os.File) Var { return Var{vars.Appended(name, f)} }
