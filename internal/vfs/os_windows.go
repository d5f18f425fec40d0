package vfs

import (
	"errors"
	"io"
	"io/fs"
	"os"
)

// On Windows, this package serves only the tools that read checkpoints. It supports neither locks
// nor syncing directories.

// Open implements FS.
func (OS) Open(path string, mode Mode) (File, error) {
	access, create := mode.flags()
	f, err := os.OpenFile(path, access|create, 0o666)
	if err != nil {
		return nil, err
	}
	return plainFile{f}, nil
}

// SyncDir implements FS.
func (OS) SyncDir(string) error { return nil }

func openDir(path string) (*os.File, error) { return os.Open(path) }

func inode(fs.FileInfo) uint64 { return 0 }

func identity(info fs.FileInfo) any { return info.Sys() }

type plainFile struct{ *os.File }

func (f plainFile) Pread(dst []byte, offset int64) (int, error) {
	n, err := f.ReadAt(dst, offset)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return n, err
}

func (f plainFile) Pwrite(data []byte, offset int64) (int, error) { return f.WriteAt(data, offset) }

func (plainFile) Allocate(int64, int64) error { return nil }

func (plainFile) StartSync(int64, int64) {}

func (plainFile) Touch() error { return nil }

func (plainFile) Lock() error { return errors.ErrUnsupported }
