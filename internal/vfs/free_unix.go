//go:build unix

package vfs

import (
	"io/fs"
	"math"

	"golang.org/x/sys/unix"

	"github.com/ckpt-go/ckpt/internal/memory"
)

// Free implements FS. A file system in memory may report so much room that the job would be killed
// for using it. For such a file system, Free returns at most half of the spare memory, because the
// same save may need as much again for its ring buffers. If no memory is spare, it still returns a
// small part of the free memory.
func (OS) Free(path string) (int64, error) {
	free, inMemory, err := Space(path)
	if inMemory {
		b := memory.Measure()
		free = min(free, max(b.Node/2, b.Files/8, 0))
	}
	return free, err
}

// Space returns the free bytes that the file system of path itself reports, and whether that file
// system keeps its files in memory.
func Space(path string) (free int64, inMemory bool, _ error) {
	var stat unix.Statfs_t
	if err := retry(func() error { return unix.Statfs(path, &stat) }); err != nil {
		return 0, false, &fs.PathError{Op: "statfs", Path: path, Err: err}
	}
	const tmpfs, ramfs = 0x01021994, 0x858458f6 // Only Linux uses these magic numbers.
	inMemory = uint32(stat.Type) == tmpfs || uint32(stat.Type) == ramfs
	if inMemory && stat.Blocks == 0 { // It was mounted without a size limit.
		return math.MaxInt64, true, nil
	}
	return int64(stat.Bavail * uint64(stat.Bsize)), inMemory, nil
}

// InMemory implements FS.
func (OS) InMemory(path string) bool {
	_, inMemory, _ := Space(path) // If the path is bad, the write that follows reports it.
	return inMemory
}
