package vfs

import (
	"io/fs"

	"github.com/ckpt-go/ckpt/internal/clock"
)

// Watched returns a file system that passes every operation to fsys, and has dog report those that
// take too long.
func Watched(fsys FS, dog *clock.Watchdog) FS { return watchedFS{fsys, dog} }

type watchedFS struct {
	fs  FS
	dog *clock.Watchdog
}

func (w watchedFS) Open(path string, mode Mode) (File, error) {
	defer w.dog.Watch("open", path)()
	f, err := w.fs.Open(path, mode)
	if err != nil {
		return nil, err
	}
	return watchedFile{f, w.dog}, nil
}

func (w watchedFS) Protect(dir string) error {
	defer w.dog.Watch("chmod", dir)()
	return w.fs.Protect(dir)
}

func (w watchedFS) Whereabouts(dir string) (string, error) {
	defer w.dog.Watch("stat", dir)()
	return w.fs.Whereabouts(dir)
}

func (w watchedFS) Mkdir(path string) error {
	defer w.dog.Watch("mkdir", path)()
	return w.fs.Mkdir(path)
}

func (w watchedFS) Rename(from, to string) error {
	defer w.dog.Watch("rename", from)()
	return w.fs.Rename(from, to)
}

func (w watchedFS) Link(from, to string) error {
	defer w.dog.Watch("link", to)()
	return w.fs.Link(from, to)
}

func (w watchedFS) Remove(path string) error {
	defer w.dog.Watch("remove", path)()
	return w.fs.Remove(path)
}

func (w watchedFS) ReadDir(path string) ([]string, error) {
	defer w.dog.Watch("readdir", path)()
	return w.fs.ReadDir(path)
}

func (w watchedFS) Stat(path string) (fs.FileInfo, error) {
	defer w.dog.Watch("stat", path)()
	return w.fs.Stat(path)
}

func (w watchedFS) Free(path string) (int64, error) {
	defer w.dog.Watch("statfs", path)()
	return w.fs.Free(path)
}

func (w watchedFS) SyncDir(path string) error {
	defer w.dog.Watch("fsync", path)()
	return w.fs.SyncDir(path)
}

func (w watchedFS) Refresh(path string) {
	defer w.dog.Watch("stat", path)()
	w.fs.Refresh(path)
}

func (w watchedFS) Kind(path string) string {
	defer w.dog.Watch("statfs", path)()
	return w.fs.Kind(path)
}

func (w watchedFS) Probe(dir string) (Abilities, error) {
	defer w.dog.Watch("probe", dir)()
	return w.fs.Probe(dir)
}

type watchedFile struct {
	File
	dog *clock.Watchdog
}

func (w watchedFile) Pread(dst []byte, offset int64) (int, error) {
	defer w.dog.Watch("read", w.Name())()
	return w.File.Pread(dst, offset)
}

func (w watchedFile) Pwrite(data []byte, offset int64) (int, error) {
	defer w.dog.Watch("write", w.Name())()
	return w.File.Pwrite(data, offset)
}

func (w watchedFile) Allocate(offset, length int64) error {
	defer w.dog.Watch("allocate", w.Name())()
	return w.File.Allocate(offset, length)
}

func (w watchedFile) Truncate(size int64) error {
	defer w.dog.Watch("truncate", w.Name())()
	return w.File.Truncate(size)
}

func (w watchedFile) StartSync(offset, length int64) {
	defer w.dog.Watch("writeback", w.Name())()
	w.File.StartSync(offset, length)
}

func (w watchedFile) Sync() error {
	defer w.dog.Watch("fsync", w.Name())()
	return w.File.Sync()
}

func (w watchedFile) Touch() error {
	defer w.dog.Watch("chmod", w.Name())()
	return w.File.Touch()
}

func (w watchedFile) Lock() error {
	defer w.dog.Watch("lock", w.Name())()
	return w.File.Lock()
}

func (w watchedFile) Close() error {
	defer w.dog.Watch("close", w.Name())()
	return w.File.Close()
}
