package vfs

import (
	"errors"
	"io/fs"
	"os"
	"slices"
)

// OS is the operating system's file system. The files and directories that it creates respect the
// umask.
type OS struct{}

// Mkdir implements FS.
func (OS) Mkdir(path string) error { return os.Mkdir(path, 0o777) }

// Rename implements FS.
func (OS) Rename(from, to string) error { return os.Rename(from, to) }

// Link implements FS.
func (OS) Link(from, to string) error { return os.Link(from, to) }

// Remove implements FS.
func (OS) Remove(path string) error { return os.Remove(path) }

// Protect implements FS.
func (OS) Protect(dir string) error { return os.Chmod(dir, 0o700) }

// Stat implements FS.
func (OS) Stat(path string) (fs.FileInfo, error) { return lookUp(path, os.Stat) }

// ReadDir implements FS.
func (o OS) ReadDir(path string) ([]string, error) {
	o.Refresh(path) // A listing decides what is restored and deleted, so it must not be stale.
	dir, err := openDir(path)
	if err != nil {
		return nil, err
	}
	names, err := dir.Readdirnames(-1)
	slices.Sort(names)
	return names, errors.Join(err, dir.Close())
}

// flags returns the flags of os.OpenFile for a mode. The flags that create the file are separate,
// so that the file can be opened again without them.
func (m Mode) flags() (access, create int) {
	switch {
	case m&Create != 0:
		return os.O_RDWR, os.O_CREATE | os.O_EXCL
	case m&Write != 0:
		return os.O_RDWR, 0
	}
	return os.O_RDONLY, 0
}
