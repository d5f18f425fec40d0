package directory

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// A fence is the file system of the rank that writes a store. It refuses to list or change the store once
// the path leads to another: someone may delete or move the directory under a
// running job, and start a new job there.
//
// It knows its store by the lock file, whose inode cannot be used again while the
// writer holds it open.
type fence struct {
	vfs.FS
	dir               string
	lock              vfs.File
	dirInfo, lockInfo fs.FileInfo
}

func newFence(s Store, lock vfs.File) (f *fence, err error) {
	f = &fence{FS: s.FS, dir: s.Dir, lock: lock}
	if f.dirInfo, err = s.FS.Stat(s.Dir); err == nil {
		f.lockInfo, err = s.FS.Stat(lock.Name())
	}
	return f, err
}

func (f *fence) encloses(path string) bool {
	return strings.HasPrefix(path, f.dir+string(filepath.Separator))
}

func (f *fence) errReplaced() error {
	return fmt.Errorf("%w: %s was replaced since this job opened it, or is no longer mounted", errs.ErrLocked, f.dir)
}

// check returns an error unless the store is still the one that was opened.
func (f *fence) check() error {
	want := f.lockInfo
	got, err := f.Stat(f.lock.Name())
	if errors.Is(err, fs.ErrNotExist) { // people remove lock files, and so do purges
		want = f.dirInfo
		got, err = f.Stat(f.dir)
	}
	if err == nil && !vfs.SameFile(got, want) {
		return f.errReplaced()
	}
	return err
}

// checkAtServer is like check, but bypasses the caches of an NFS client. An open makes the
// client look the name up again, and a stale descriptor gives away a new file
// that has the old one's inode number.
func (f *fence) checkAtServer() error {
	if again, err := f.FS.Open(f.lock.Name(), vfs.Read); err == nil {
		_ = again.Close() // nothing was written
		if errors.Is(f.lock.Touch(), syscall.ESTALE) {
			return f.errReplaced()
		}
	}
	return f.check()
}

// pass runs an operation on path, unless that lies in a store that was replaced.
func (f *fence) pass(path string, operation func() error) error {
	if f.encloses(path) {
		if err := f.check(); err != nil {
			return err
		}
	}
	return operation()
}

// Mkdir begins every attempt, so it is worth a trip to the server.
func (f *fence) Mkdir(path string) error {
	if f.encloses(path) {
		if err := f.checkAtServer(); err != nil {
			return err
		}
	}
	return f.FS.Mkdir(path)
}

func (f *fence) Open(path string, mode vfs.Mode) (file vfs.File, err error) {
	if mode&(vfs.Write|vfs.Create) == 0 {
		return f.FS.Open(path, mode)
	}
	err = f.pass(path, func() error {
		file, err = f.FS.Open(path, mode)
		return err
	})
	return file, err
}

func (f *fence) Rename(from, to string) error {
	return f.pass(to, func() error { return f.FS.Rename(from, to) })
}

func (f *fence) Link(from, to string) error {
	return f.pass(to, func() error { return f.FS.Link(from, to) })
}

func (f *fence) Remove(path string) error {
	return f.pass(path, func() error { return f.FS.Remove(path) })
}

func (f *fence) ReadDir(path string) ([]string, error) {
	names, err := f.FS.ReadDir(path)
	if err == nil && path == f.dir {
		err = f.check()
	}
	if err != nil {
		return nil, err
	}
	return names, nil
}
