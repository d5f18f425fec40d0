package vfs

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// kinds maps the magic numbers of file systems to their names.
var kinds = map[uint32]string{
	unix.BTRFS_SUPER_MAGIC:     "btrfs",
	unix.CEPH_SUPER_MAGIC:      "ceph",
	unix.EXT4_SUPER_MAGIC:      "ext4",
	unix.FUSE_SUPER_MAGIC:      "fuse",
	unix.NFS_SUPER_MAGIC:       NFS,
	unix.OVERLAYFS_SUPER_MAGIC: "overlay",
	unix.TMPFS_MAGIC:           "tmpfs",
	unix.XFS_SUPER_MAGIC:       "xfs",
	0x0bd00bd0:                 "lustre",
	0x19830326:                 "beegfs",
	0x2fc12fc1:                 "zfs",
	0x47504653:                 "gpfs",
	0xaad7aaea:                 "panfs",
}

// Kind implements FS.
func (OS) Kind(path string) string {
	stat, err := lookUp(path, func(path string) (stat unix.Statfs_t, _ error) {
		err := retry(func() error { return unix.Statfs(path, &stat) })
		return stat, err
	})
	if err != nil {
		return "unknown"
	}
	if kind, known := kinds[uint32(stat.Type)]; known {
		return kind
	}
	return fmt.Sprintf("%#x", uint32(stat.Type))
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
