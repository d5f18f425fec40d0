package vfs

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/ckpt-go/ckpt/internal/memory"
)

// kinds maps the magic numbers of file systems to their names.
var kinds = map[uint32]string{
	unix.BTRFS_SUPER_MAGIC:     "btrfs",
	unix.CEPH_SUPER_MAGIC:      "ceph",
	unix.EXT4_SUPER_MAGIC:      "ext4",
	unix.FUSE_SUPER_MAGIC:      "fuse",
	unix.NFS_SUPER_MAGIC:       NFS,
	unix.OVERLAYFS_SUPER_MAGIC: "overlay",
	unix.RAMFS_MAGIC:           "ramfs",
	unix.TMPFS_MAGIC:           "tmpfs",
	unix.XFS_SUPER_MAGIC:       "xfs",
	0x0bd00bd0:                 "lustre",
	0x19830326:                 "beegfs",
	0x2fc12fc1:                 "zfs",
	0x47504653:                 "gpfs",
	0xaad7aaea:                 "panfs",
}

func statfs(path string) (stat unix.Statfs_t, _ error) {
	if err := retry(func() error { return unix.Statfs(path, &stat) }); err != nil {
		return stat, &fs.PathError{Op: "statfs", Path: path, Err: err}
	}
	return stat, nil
}

// Kind implements FS.
func (OS) Kind(path string) string {
	stat, err := lookUp(path, statfs)
	if err != nil {
		return "unknown"
	}
	return cmp.Or(kinds[uint32(stat.Type)], fmt.Sprintf("%#x", uint32(stat.Type)))
}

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
	stat, err := statfs(path)
	inMemory = InMemory(kinds[uint32(stat.Type)])
	if inMemory && stat.Blocks == 0 { // It was mounted without a size limit.
		return math.MaxInt64, true, nil
	}
	return int64(stat.Bavail * uint64(stat.Bsize)), inMemory, err
}

// Probe implements FS.
func (OS) Probe(dir string) (Abilities, error) {
	// The file always has the same name, so the next probe removes one that a crash has left.
	f, err := os.OpenFile(filepath.Join(dir, "ckpt.probe"), os.O_RDWR|os.O_CREATE|unix.O_NOFOLLOW, 0o666)
	if err != nil {
		return Abilities{}, err
	}
	// Any error other than "unsupported", such as a full disk, still shows that the file system
	// can reserve space.
	can := Abilities{Allocate: !Unsupported(retry(func() error { return allocate(int(f.Fd()), 0, 1) }))}
	if direct, err := reopenDirect(int(f.Fd()), os.O_RDWR); err == nil {
		can.Direct = direct.Close() == nil
	}
	return can, errors.Join(f.Close(), os.Remove(f.Name()))
}

// askServer fetches the attributes of path from the server, bypassing the client's cache.
func askServer(path string) {
	_ = retry(func() error {
		return unix.Statx(unix.AT_FDCWD, path, unix.AT_STATX_FORCE_SYNC, unix.STATX_CTIME, new(unix.Statx_t))
	})
}
