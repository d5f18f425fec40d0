//go:build !linux

package vfs

import (
	"errors"
	"os"
)

// Other systems only read checkpoints, and do so through the page cache.

func reopenDirect(int, int) (*os.File, error) { return nil, errors.ErrUnsupported }

func allocate(int, int64, int64) error { return errors.ErrUnsupported }

func startSync(int, int64, int64) {}

func noReadahead(int) {}

func adviseHuge([]byte) {}

// Kind implements FS.
func (OS) Kind(string) string { return "unknown" }

// Free implements FS.
func (OS) Free(string) (int64, error) { return 0, errors.ErrUnsupported }

// Probe implements FS.
func (OS) Probe(string) (Abilities, error) { return Abilities{}, errors.ErrUnsupported }

func askServer(string) {}

type memoryFile struct{}

func (*memoryFile) write(int, []byte, int64) bool { return false }
