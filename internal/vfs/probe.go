package vfs

import (
	"errors"
	"io/fs"
	"path/filepath"
)

// NFS is what [FS.Kind] returns for any version of NFS.
const NFS = "nfs"

// InMemory reports whether a file system of the given kind keeps its files in the node's memory.
func InMemory(kind string) bool { return kind == "tmpfs" || kind == "ramfs" }

// Abilities lists what [FS.Probe] has found a file system to support.
type Abilities struct {
	Direct   bool // Files can be opened for direct I/O.
	Allocate bool // Space can be reserved.
}

// Refresh implements FS.
func (o OS) Refresh(path string) {
	// An NFS client forgets the names that it has cached for a directory when it sees that the
	// directory has changed. So refresh every directory of the path, from the root down.
	if parent := filepath.Dir(path); parent != path {
		o.Refresh(parent)
	}
	askServer(path)
}

// lookUp makes a call on a path. If the path is not found, lookUp refreshes its parent and tries
// again, because NFS remembers that a name is missing for up to a minute after another node has
// created it.
func lookUp[T any](path string, call func(string) (T, error)) (T, error) {
	result, err := call(path)
	if errors.Is(err, fs.ErrNotExist) {
		OS{}.Refresh(filepath.Dir(path))
		return call(path)
	}
	return result, err
}
