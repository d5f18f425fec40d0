//go:build unix

package vfs

import (
	"io/fs"

	"golang.org/x/sys/unix"
)

// Free implements FS.
func (OS) Free(path string) (int64, error) {
	var stat unix.Statfs_t
	if err := retry(func() error { return unix.Statfs(path, &stat) }); err != nil {
		return 0, &fs.PathError{Op: "statfs", Path: path, Err: err}
	}
	return int64(stat.Bavail * uint64(stat.Bsize)), nil
}
