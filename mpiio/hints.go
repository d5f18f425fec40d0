package mpiio

import "github.com/ckpt-go/ckpt/internal/team"

// Hints tune an MPI's file I/O. An MPI ignores those that it does not know.
type Hints map[string]string

// Striping returns the hints that spread a new Lustre file over count storage
// targets in stripes of size bytes. Open MPI 4 reads one pair of names; Open
// MPI 5 and ROMIO read the other.
func Striping(size int64, count int) Hints { return team.StripingHints(size, count) }

// Check returns an error if a hint is empty or too long for MPI. It is local.
func (h Hints) Check() error { return team.CheckHints(h) }
