package vfs

import (
	"errors"
	"io/fs"
	"path/filepath"
)

// NFS is the name of that file system, in any version.
const NFS = "nfs"

// Abilities are what a file system has proved able to do.
type Abilities struct {
	Direct   bool // it opens files for direct I/O
	Allocate bool // it reserves space
}

// Refresh implements FS.
func (o OS) Refresh(path string) {
	// A client drops the names that it has cached in a directory once it sees that
	// the directory has changed, so this goes from the root down.
	if parent := filepath.Dir(path); parent != path {
		o.Refresh(parent)
	}
	askServer(path)
}

// lookUp makes a call on a path and, if that is not found, makes sure of it: NFS
// remembers a missing name for up to a minute after another node has created it.
func lookUp[T any](path string, call func(string) (T, error)) (T, error) {
	result, err := call(path)
	if errors.Is(err, fs.ErrNotExist) {
		OS{}.Refresh(filepath.Dir(path))
		return call(path)
	}
	return result, err
}
