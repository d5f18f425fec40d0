//go:build unix

package vfs

import (
	"errors"
	"io/fs"
	"os"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"
)

// minDirect is the size of the smallest request that uses direct I/O. Smaller requests are faster
// through the page cache.
const minDirect = 256 << 10

// Open implements FS.
func (OS) Open(path string, mode Mode) (File, error) {
	access, extra := mode.flags()
	if access == os.O_RDONLY {
		extra = syscall.O_NONBLOCK // Otherwise the open would hang if a FIFO had replaced the file.
	}
	f, err := lookUp(path, func(path string) (*os.File, error) { return os.OpenFile(path, access|extra, 0o666) })
	if err != nil {
		return nil, err
	}
	file := &osFile{File: f, fd: int(f.Fd()), flags: access}
	file.useDirect.Store(mode&Direct != 0)
	if mode&Write != 0 {
		noReadahead(file.fd) // Reading back must not cache pages that are not yet written.
	}
	return file, nil
}

func openDir(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY, 0)
}

// SyncDir implements FS.
func (OS) SyncDir(path string) error {
	dir, err := openDir(path)
	if err != nil {
		return err
	}
	if err = dir.Sync(); errors.Is(err, syscall.EINVAL) || Unsupported(err) {
		err = nil // This file system cannot sync directories, and does not need to.
	}
	return errors.Join(err, dir.Close())
}

// An osFile is a file of the operating system. It has a second descriptor for direct I/O, which is
// opened when it is first needed.
type osFile struct {
	*os.File
	fd, flags int

	useDirect  atomic.Bool
	openDirect sync.Once
	direct     *os.File
	directFD   int

	memory memoryFile
}

func (f *osFile) Pread(dst []byte, offset int64) (int, error) {
	return f.transfer("read", unix.Pread, dst, offset)
}

func (f *osFile) Pwrite(data []byte, offset int64) (int, error) {
	if len(data) >= minDirect && f.useDirect.Load() && f.memory.write(f.fd, data, offset) {
		return len(data), nil
	}
	return f.transfer("write", unix.Pwrite, data, offset)
}

// transfer reads or writes the longest prefix of p that suits one descriptor. Whole pages use
// direct I/O, and a partial page at the start or the end goes through the page cache.
func (f *osFile) transfer(op string, call func(int, []byte, int64) (int, error), p []byte, offset int64) (int, error) {
	fd := f.fd
	if skew := int(offset % int64(NodePageSize)); len(p) >= minDirect && skew == misalignment(p) && f.canDirect() {
		if skew != 0 {
			p = p[:NodePageSize-skew]
		} else {
			fd, p = f.directFD, p[:len(p)&^(NodePageSize-1)]
		}
	}
	for {
		n, err := call(fd, p, offset)
		switch {
		case err == nil:
			return n, nil
		case errors.Is(err, unix.EINTR):
		case fd != f.fd && (errors.Is(err, unix.EINVAL) || errors.Is(err, unix.EFAULT)):
			f.useDirect.Store(false)
			fd = f.fd
		default:
			return 0, f.wrap(op, err)
		}
	}
}

func (f *osFile) canDirect() bool {
	if !f.useDirect.Load() {
		return false
	}
	f.openDirect.Do(func() {
		if direct, err := reopenDirect(f.fd, f.flags); err == nil {
			f.direct, f.directFD = direct, int(direct.Fd())
		}
	})
	return f.direct != nil
}

func (f *osFile) Allocate(offset, length int64) error {
	if length == 0 {
		return nil
	}
	err := retry(func() error { return allocate(f.fd, offset, length) })
	if Unsupported(err) {
		return nil
	}
	return f.wrap("allocate", err)
}

func (f *osFile) StartSync(offset, length int64) { startSync(f.fd, offset, length) }

func (f *osFile) Lock() error {
	return f.wrap("lock", retry(func() error { return unix.Flock(f.fd, unix.LOCK_EX|unix.LOCK_NB) }))
}

func (f *osFile) Touch() error {
	info, err := f.Stat()
	if err != nil {
		return err
	}
	return f.Chmod(info.Mode())
}

func (f *osFile) Close() error {
	var err error
	if f.direct != nil {
		if pathErr, ok := errors.AsType[*fs.PathError](f.direct.Close()); ok {
			err = f.wrap("close", pathErr.Err)
		}
	}
	return errors.Join(err, f.File.Close())
}

func (f *osFile) wrap(op string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: f.Name(), Err: err}
}

// retry repeats a call for as long as signals interrupt it, which can happen on network file
// systems.
func retry(call func() error) error {
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

func inode(info fs.FileInfo) uint64 { return info.Sys().(*syscall.Stat_t).Ino }

func identity(info fs.FileInfo) any {
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		return []any{stat.Dev, stat.Ino}
	}
	return info.Sys()
}
