package memfs

import (
	"io/fs"
	"syscall"
)

// A file is an open file. It implements vfs.File.
type file struct {
	process  *Process
	name     string
	inum     inum
	writable bool
	closed   bool
}

// ifOpen returns an operation that runs body on the file's inode, unless the file is closed.
func (f *file) ifOpen(body func(*Disk, *inode) error) func() error {
	return func() error {
		if f.closed {
			return fs.ErrClosed
		}
		return body(f.process.disk, f.process.disk.inodes[f.inum])
	}
}

func (f *file) Name() string { return f.name }

func (f *file) Pread(dst []byte, offset int64) (n int, _ error) {
	err := f.process.read("read", f.name, f.ifOpen(func(_ *Disk, node *inode) error {
		switch {
		case offset < 0:
			return syscall.EINVAL
		case node.mode.IsDir():
			return syscall.EISDIR
		case offset < int64(len(node.now.data)):
			n = copy(dst, node.now.data[offset:])
		}
		return nil
	}))
	return n, err
}

// maxSize returns the size to which the file's volume lets it grow.
func (d *Disk) maxSize(node *inode) int64 { return int64(len(node.now.data)) + d.free(node.mount) }

// Pwrite stores as much as fits, and fails only if nothing does.
func (f *file) Pwrite(data []byte, offset int64) (n int, _ error) {
	err := f.process.write("write", f.name, f.ifOpen(func(d *Disk, node *inode) error {
		switch room := d.maxSize(node) - offset; {
		case offset < 0:
			return syscall.EINVAL
		case !f.writable:
			return syscall.EBADF
		case len(data) == 0:
		case room <= 0:
			return syscall.ENOSPC
		default:
			n = int(min(int64(len(data)), room))
			f.process.change(f.inum, change{kind: write, to: f.name, offset: int(offset), data: data[:n]})
		}
		return nil
	}))
	return n, err
}

func (f *file) Allocate(offset, length int64) error {
	if length == 0 {
		return nil
	}
	return f.resize(allocate, offset+length, syscall.EBADF)
}

// Truncate needs space to grow a file, because files have no holes.
func (f *file) Truncate(size int64) error { return f.resize(truncate, size, syscall.EINVAL) }

func (f *file) resize(kind changeKind, size int64, ifReadOnly syscall.Errno) error {
	return f.process.write(string(kind), f.name, f.ifOpen(func(d *Disk, node *inode) error {
		switch {
		case size < 0:
			return syscall.EINVAL
		case !f.writable:
			return ifReadOnly
		case size > d.maxSize(node):
			return syscall.ENOSPC
		}
		f.process.change(f.inum, change{kind: kind, to: f.name, offset: int(size)})
		return nil
	}))
}

// StartSync does nothing, because it promises nothing.
func (*file) StartSync(int64, int64) {}

func (f *file) Sync() error {
	return f.process.write("sync", f.name, f.ifOpen(func(d *Disk, _ *inode) error {
		d.sync(f.inum, f.process.id)
		return nil
	}))
}

// Touch changes nothing that Stat shows, as on Linux.
func (f *file) Touch() error {
	return f.process.read("chmod", f.name, f.ifOpen(func(*Disk, *inode) error { return nil }))
}

func (f *file) Lock() error {
	return f.process.read("lock", f.name, f.ifOpen(func(d *Disk, node *inode) error {
		switch holder := d.locks[f.inum]; {
		case d.volumes[node.mount.volume].NoLocks:
			return syscall.ENOSYS
		case holder != nil && holder != f:
			return syscall.EWOULDBLOCK
		}
		d.locks[f.inum] = f
		return nil
	}))
}

func (f *file) Close() error {
	d := f.process.disk
	d.mu.Lock()
	defer d.mu.Unlock()
	if f.closed {
		return &fs.PathError{Op: "close", Path: f.name, Err: fs.ErrClosed}
	}
	f.closed = true
	if d.locks[f.inum] == f {
		delete(d.locks, f.inum)
	}
	return nil
}
