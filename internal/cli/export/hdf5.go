//go:build cgo

package export

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"path/filepath"
	"syscall"

	"github.com/ckpt-go/ckpt/internal/fetch"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// HDF5 writes the checkpoint src to the new file dst, with the names and types of
// the HDF5 layout, and verifies all that it reads. It needs no MPI.
//
// If dst exists, the error matches fs.ErrExist. After an error, no file
// is left. If progress is not nil, it is called, by one goroutine at a time,
// with the bytes done since its last call; they add up to Manifest.Bytes.
func HDF5(dst string, src *fetch.Source, progress func(bytes int64)) error {
	if err := checkAbsent(src.FS, dst); err != nil {
		return err
	}
	dir := filepath.Dir(dst)
	temporary := filepath.Join(dir, ".ckpt-export-"+rand.Text())
	f, err := src.FS.Open(temporary, vfs.Create)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		pathErr.Path = dst
	}
	if err != nil {
		return err
	}
	if err = vfs.Seal(f, writeHDF5(f, src, progress)); err == nil {
		err = publish(src.FS, temporary, dst)
	}
	_ = src.FS.Remove(temporary) // publish may have renamed it
	if err != nil {
		return err
	}
	return src.FS.SyncDir(dir)
}

func checkAbsent(fsys vfs.FS, path string) error {
	_, err := fsys.Stat(path)
	switch {
	case err == nil:
		return &fs.PathError{Op: "create", Path: path, Err: syscall.EEXIST}
	case errors.Is(err, fs.ErrNotExist):
		return nil
	}
	return err
}

// publish prefers a link, which unlike a rename never replaces a file.
func publish(fsys vfs.FS, temporary, dst string) error {
	err := fsys.Link(temporary, dst)
	if !errors.Is(err, syscall.EPERM) && !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	if err := checkAbsent(fsys, dst); err != nil {
		return err
	}
	return fsys.Rename(temporary, dst)
}
