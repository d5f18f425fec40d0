// Package faultfs makes file systems misbehave, for tests. An [Injector] fails a
// chosen operation. A [Journal] records the operations of all ranks in one
// order, and a [Disk] replays them to tell what a power cut could leave.
//
// A test sets vfs.Default to the result of [Wrap] before it opens a store.
package faultfs

import (
	"io/fs"

	"github.com/ckpt-go/ckpt/internal/vfs"
)

// A Kind names an operation.
type Kind string

// The operations of vfs.FS and vfs.File that can fail.
const (
	Open     Kind = "open"
	Create   Kind = "create"
	Mkdir    Kind = "mkdir"
	Rename   Kind = "rename"
	Link     Kind = "link"
	Remove   Kind = "remove"
	ReadDir  Kind = "readdir"
	Stat     Kind = "stat"
	Free     Kind = "statfs"
	SyncDir  Kind = "syncdir"
	Read     Kind = "read"
	Write    Kind = "write"
	Allocate Kind = "allocate"
	Truncate Kind = "truncate"
	Sync     Kind = "sync"
	Lock     Kind = "lock"
	Close    Kind = "close"
)

// An Op is one operation.
type Op struct {
	Kind   Kind
	Path   string
	To     string // the new name of Rename and Link
	Offset int64
	Size   int64 // the end of Allocate and Truncate
	// Data is the buffer of Read and Write. A hook may shorten it, and running the
	// operation cuts it to the bytes that moved.
	Data []byte

	file vfs.File // the one beneath the hook
}

// A Hook stands in for each operation, and calls run if that is to take place.
// Calls are concurrent.
type Hook func(op *Op, run func() error) error

// Wrap returns fsys with hook around every operation.
func Wrap(fsys vfs.FS, hook Hook) vfs.FS { return hookedFS{fsys, hook} }

type hookedFS struct {
	vfs.FS
	hook Hook
}

func (h hookedFS) Open(path string, mode vfs.Mode) (vfs.File, error) {
	op := &Op{Kind: Open, Path: path}
	if mode&vfs.Create != 0 {
		op.Kind = Create
	}
	err := h.hook(op, func() (err error) {
		op.file, err = h.FS.Open(path, mode)
		return err
	})
	if err == nil {
		return &hookedFile{op.file, h.hook}, nil
	}
	if op.file != nil {
		_ = op.file.Close() // the hook's error is the one to report
	}
	return nil, err
}

func (h hookedFS) Mkdir(path string) error {
	return h.hook(&Op{Kind: Mkdir, Path: path}, func() error { return h.FS.Mkdir(path) })
}

func (h hookedFS) Rename(from, to string) error {
	return h.hook(&Op{Kind: Rename, Path: from, To: to}, func() error { return h.FS.Rename(from, to) })
}

func (h hookedFS) Link(from, to string) error {
	return h.hook(&Op{Kind: Link, Path: from, To: to}, func() error { return h.FS.Link(from, to) })
}

func (h hookedFS) Remove(path string) error {
	return h.hook(&Op{Kind: Remove, Path: path}, func() error { return h.FS.Remove(path) })
}

func (h hookedFS) SyncDir(path string) error {
	return h.hook(&Op{Kind: SyncDir, Path: path}, func() error { return h.FS.SyncDir(path) })
}

func (h hookedFS) ReadDir(path string) (names []string, err error) {
	err = h.hook(&Op{Kind: ReadDir, Path: path}, func() (err error) {
		names, err = h.FS.ReadDir(path)
		return err
	})
	return names, err
}

func (h hookedFS) Stat(path string) (info fs.FileInfo, err error) {
	err = h.hook(&Op{Kind: Stat, Path: path}, func() (err error) {
		info, err = h.FS.Stat(path)
		return err
	})
	return info, err
}

func (h hookedFS) Free(path string) (free int64, err error) {
	err = h.hook(&Op{Kind: Free, Path: path}, func() (err error) {
		free, err = h.FS.Free(path)
		return err
	})
	return free, err
}

type hookedFile struct {
	vfs.File
	hook Hook
}

func (h *hookedFile) call(op Op, run func() error) error {
	op.Path, op.file = h.Name(), h.File
	return h.hook(&op, run)
}

func (h *hookedFile) transfer(kind Kind, move func([]byte, int64) (int, error), p []byte, offset int64) (int, error) {
	op := &Op{Kind: kind, Path: h.Name(), Offset: offset, Data: p, file: h.File}
	err := h.hook(op, func() error {
		n, err := move(op.Data, offset)
		op.Data = op.Data[:n]
		return err
	})
	if err != nil {
		return 0, err
	}
	return len(op.Data), nil
}

func (h *hookedFile) Pread(dst []byte, offset int64) (int, error) {
	return h.transfer(Read, h.File.Pread, dst, offset)
}

func (h *hookedFile) Pwrite(data []byte, offset int64) (int, error) {
	return h.transfer(Write, h.File.Pwrite, data, offset)
}

func (h *hookedFile) Allocate(offset, length int64) error {
	if length == 0 {
		return nil
	}
	return h.call(Op{Kind: Allocate, Offset: offset, Size: offset + length}, func() error { return h.File.Allocate(offset, length) })
}

func (h *hookedFile) Truncate(size int64) error {
	return h.call(Op{Kind: Truncate, Size: size}, func() error { return h.File.Truncate(size) })
}

func (h *hookedFile) Sync() error  { return h.call(Op{Kind: Sync}, h.File.Sync) }
func (h *hookedFile) Lock() error  { return h.call(Op{Kind: Lock}, h.File.Lock) }
func (h *hookedFile) Close() error { return h.call(Op{Kind: Close}, h.File.Close) }
