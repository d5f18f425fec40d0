//go:build unix

package vfs

import (
	"io/fs"
	"math"

	"golang.org/x/sys/unix"

	"github.com/ckpt-go/ckpt/internal/memory"
)

// Free implements FS. A file system in memory shows room that the job would be
// killed for using. There the answer is at most half of the spare memory, since
// the same save may need as much again for its rings. A program that has none to
// spare by that reckoning still gets a little of what is free.
func (OS) Free(path string) (int64, error) {
	free, inMemory, err := Space(path)
	if inMemory {
		b := memory.Measure()
		free = min(free, max(b.Node/2, b.Files/8, 0))
	}
	return free, err
}

// Space returns the room that a path's file system itself reports, and whether
// its files lie in memory.
func Space(path string) (free int64, inMemory bool, _ error) {
	var stat unix.Statfs_t
	if err := retry(func() error { return unix.Statfs(path, &stat) }); err != nil {
		return 0, false, &fs.PathError{Op: "statfs", Path: path, Err: err}
	}
	const tmpfs, ramfs = 0x01021994, 0x858458f6 // only Linux has these numbers
	inMemory = uint32(stat.Type) == tmpfs || uint32(stat.Type) == ramfs
	if inMemory && stat.Blocks == 0 { // mounted without a size
		return math.MaxInt64, true, nil
	}
	return int64(stat.Bavail * uint64(stat.Bsize)), inMemory, nil
}

// InMemory implements FS.
func (OS) InMemory(path string) bool {
	_, inMemory, _ := Space(path) // the writing reports a bad path
	return inMemory
}
