package vfs

import "io/fs"

// Inode returns 0, since only writers need the number.
func Inode(fs.FileInfo) uint64 { return 0 }
