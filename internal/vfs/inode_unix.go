//go:build unix

package vfs

import (
	"io/fs"
	"syscall"
)

// Inode returns a file's number within its file system, which all nodes agree on.
// Only tests replace it.
var Inode = func(info fs.FileInfo) uint64 { return info.Sys().(*syscall.Stat_t).Ino }
