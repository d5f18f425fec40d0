package vfs

import (
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// reopenDirect opens the file of fd again, for direct I/O. It goes through /proc because the file
// may have been renamed.
func reopenDirect(fd, flags int) (*os.File, error) {
	return os.OpenFile("/proc/self/fd/"+strconv.Itoa(fd), flags|unix.O_DIRECT, 0)
}

// allocate makes the system call directly, because glibc's emulation of it can overwrite
// concurrent writes.
func allocate(fd int, offset, length int64) error { return unix.Fallocate(fd, 0, offset, length) }

// startSync begins to write back a range. It ignores errors, because the fsync that follows
// reports them.
func startSync(fd int, offset, length int64) {
	_ = unix.SyncFileRange(fd, offset, length, unix.SYNC_FILE_RANGE_WRITE)
}

func noReadahead(fd int) { _ = unix.Fadvise(fd, 0, 0, unix.FADV_RANDOM) }

func adviseHuge(b []byte) { _ = unix.Madvise(b, unix.MADV_HUGEPAGE) }
