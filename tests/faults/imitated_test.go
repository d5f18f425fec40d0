package faults

import (
	"errors"
	"io/fs"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/testing/faultfs"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// The tests in this file imitate file systems that this machine lacks.

func TestFileSystemsWithoutLocks(t *testing.T) {
	const crayDVS = syscall.Errno(524)
	for _, errno := range []syscall.Errno{crayDVS, syscall.ENOSYS, syscall.EOPNOTSUPP, syscall.ENOLCK, syscall.EINVAL} {
		store, err := openThrough(func(op *faultfs.Op, run func() error) error {
			if op.Kind == faultfs.Lock {
				return &fs.PathError{Op: "lock", Path: op.Path, Err: errno}
			}
			return run()
		}, t.TempDir(), ckpt.Options{Logger: silent})
		check(t, err)
		check(t, errors.Join(store.Save(1, newState(nil, tinyState).at(1)...), store.Close()))
	}
}

// lustre behaves like Lustre 2.16: a rename is durable only after the fsync of a
// regular file whose metadata has changed.
type lustre struct {
	vfs.FS
	touchErr, commitErr error

	mu      sync.Mutex
	pending []string // the new names that are not durable
}

func (*lustre) SyncDir(string) error { return nil }

func (l *lustre) Rename(from, to string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if filepath.Ext(to) != ".pruned" {
		l.pending = append(l.pending, to)
	}
	return l.FS.Rename(from, to)
}

func (l *lustre) Open(path string, mode vfs.Mode) (vfs.File, error) {
	f, err := l.FS.Open(path, mode)
	if err != nil {
		return nil, err
	}
	return &lustreFile{File: f, fs: l, dirty: mode&vfs.Create != 0}, nil
}

type lustreFile struct {
	vfs.File
	fs    *lustre
	dirty bool
}

func (f *lustreFile) Touch() error {
	f.dirty = f.fs.touchErr == nil
	return errors.Join(f.fs.touchErr, f.File.Touch())
}

func (f *lustreFile) Sync() error {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	if f.dirty && len(f.fs.pending) > 0 {
		if f.fs.commitErr != nil {
			return f.fs.commitErr
		}
		f.fs.pending = nil
	}
	f.dirty = false
	return f.File.Sync()
}

func saveOn(t *testing.T, fsys vfs.FS, opts ckpt.Options) error {
	vfs.Default, opts.Logger, opts.FlushEvery = fsys, silent, ckpt.Never
	defer func() { vfs.Default = vfs.OS{} }()
	store, err := ckpt.Open(t.TempDir(), opts)
	check(t, err)
	t.Cleanup(func() { _ = store.Close() }) // only the save counts
	return store.Save(1, newState(nil, tinyState).at(1)...)
}

func TestCommitIsDurableOnLustre(t *testing.T) {
	for _, opts := range []ckpt.Options{{}, {LocalDir: t.TempDir()}} {
		l := &lustre{FS: vfs.OS{}}
		check(t, saveOn(t, l, opts))
		if len(l.pending) > 0 {
			t.Errorf("the save has returned before %v is durable", l.pending)
		}
		for _, l := range []*lustre{{FS: vfs.OS{}, commitErr: syscall.EIO}, {FS: vfs.OS{}, touchErr: syscall.EIO}} {
			if err := saveOn(t, l, opts); !errors.Is(err, syscall.EIO) {
				t.Errorf("a commit that is not durable gives %v", err)
			}
		}
		// Some file systems have no modes to change.
		for _, errno := range []error{syscall.EPERM, syscall.ENOSYS} {
			check(t, saveOn(t, &lustre{FS: vfs.OS{}, touchErr: errno}, opts))
		}
	}
}
