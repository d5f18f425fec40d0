package vfs

import (
	"errors"
	"io/fs"
	"sync"
)

// ErrAbandoned says that nobody waits for an operation any more. It may yet take effect.
var ErrAbandoned = errors.New("the storage is too slow for a job that has to end")

// Await returns the results of op, or ErrAbandoned once quit is closed. From then on it starts no op.
func Await[T any](quit <-chan struct{}, op func() (T, error)) (zero T, _ error) {
	if isClosed(quit) {
		return zero, ErrAbandoned
	}
	var value T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = op()
		done <- err
	}()
	select {
	case err := <-done:
		return value, err
	case <-quit:
		return zero, ErrAbandoned
	}
}

// AwaitDone is Await for an operation that returns only an error.
func AwaitDone(quit <-chan struct{}, op func() error) error {
	_, err := Await(quit, func() (struct{}, error) { return struct{}{}, op() })
	return err
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// Until returns a file system that passes every operation to fsys by [Await], so that storage that
// hangs cannot keep its caller once quit is closed. To the storage, that is like the caller's death.
func Until(fsys FS, quit <-chan struct{}) FS { return untilFS{fsys, quit} }

type untilFS struct {
	fs   FS
	quit <-chan struct{}
}

func (u untilFS) Open(path string, mode Mode) (File, error) {
	f, err := Await(u.quit, func() (File, error) { return u.fs.Open(path, mode) })
	if err != nil {
		return nil, err
	}
	return &untilFile{file: f, quit: u.quit}, nil
}

func (u untilFS) Mkdir(path string) error {
	return AwaitDone(u.quit, func() error { return u.fs.Mkdir(path) })
}

func (u untilFS) Rename(from, to string) error {
	return AwaitDone(u.quit, func() error { return u.fs.Rename(from, to) })
}

func (u untilFS) Link(from, to string) error {
	return AwaitDone(u.quit, func() error { return u.fs.Link(from, to) })
}

func (u untilFS) Remove(path string) error {
	return AwaitDone(u.quit, func() error { return u.fs.Remove(path) })
}

func (u untilFS) ReadDir(path string) ([]string, error) {
	return Await(u.quit, func() ([]string, error) { return u.fs.ReadDir(path) })
}

func (u untilFS) Stat(path string) (fs.FileInfo, error) {
	return Await(u.quit, func() (fs.FileInfo, error) { return u.fs.Stat(path) })
}

func (u untilFS) Free(path string) (int64, error) {
	return Await(u.quit, func() (int64, error) { return u.fs.Free(path) })
}

func (u untilFS) Protect(dir string) error {
	return AwaitDone(u.quit, func() error { return u.fs.Protect(dir) })
}

func (u untilFS) Whereabouts(dir string) (string, error) {
	return Await(u.quit, func() (string, error) { return u.fs.Whereabouts(dir) })
}

func (u untilFS) SyncDir(path string) error {
	return AwaitDone(u.quit, func() error { return u.fs.SyncDir(path) })
}

func (u untilFS) Refresh(path string) {
	_ = AwaitDone(u.quit, func() error { // The next operation fails too.
		u.fs.Refresh(path)
		return nil
	})
}

func (u untilFS) Kind(path string) string {
	kind, _ := Await(u.quit, func() (string, error) { return u.fs.Kind(path), nil }) // likewise
	return kind
}

func (u untilFS) Probe(dir string) (Abilities, error) {
	return Await(u.quit, func() (Abilities, error) { return u.fs.Probe(dir) })
}

type untilFile struct {
	file File
	quit <-chan struct{}
	// inUse keeps the descriptor open under an abandoned operation, which might otherwise
	// reach another file that has got its number.
	inUse sync.RWMutex
}

func (u *untilFile) move(op func() (int, error)) (int, error) {
	return Await(u.quit, func() (int, error) {
		u.inUse.RLock()
		defer u.inUse.RUnlock()
		if isClosed(u.quit) {
			return 0, ErrAbandoned
		}
		return op()
	})
}

func (u *untilFile) do(op func() error) error {
	_, err := u.move(func() (int, error) { return 0, op() })
	return err
}

func (u *untilFile) Pread(dst []byte, offset int64) (int, error) {
	return u.move(func() (int, error) { return u.file.Pread(dst, offset) })
}

func (u *untilFile) Pwrite(data []byte, offset int64) (int, error) {
	return u.move(func() (int, error) { return u.file.Pwrite(data, offset) })
}

func (u *untilFile) Allocate(offset, length int64) error {
	return u.do(func() error { return u.file.Allocate(offset, length) })
}

func (u *untilFile) Truncate(size int64) error {
	return u.do(func() error { return u.file.Truncate(size) })
}

func (u *untilFile) StartSync(offset, length int64) {
	_ = u.do(func() error { // Sync fails too.
		u.file.StartSync(offset, length)
		return nil
	})
}

func (u *untilFile) Sync() error  { return u.do(u.file.Sync) }
func (u *untilFile) Touch() error { return u.do(u.file.Touch) }
func (u *untilFile) Lock() error  { return u.do(u.file.Lock) }
func (u *untilFile) Name() string { return u.file.Name() }

// Close starts even after quit, so that the file and its lock are released if the storage ever answers.
func (u *untilFile) Close() error {
	closed := make(chan error, 1)
	go func() {
		u.inUse.Lock()
		defer u.inUse.Unlock()
		closed <- u.file.Close()
	}()
	return AwaitDone(u.quit, func() error { return <-closed })
}
