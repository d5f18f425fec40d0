// Package output brings a file that the program appends to back to an earlier length, without
// destroying a byte of it. The files are the program's own, so they are reached through its
// descriptors and not through package vfs. All functions are local.
package output

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/zeebo/xxh3"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// A Mark is what a checkpoint records of a file. Its fields are part of the format. Every file
// fits the zero Mark.
type Mark struct {
	AppendedBytes int64
	Checksum      uint64 // of the first and the last window of those bytes
}

// window bounds what a checksum reads, so that a save costs the same however long the file is.
const window = 256 << 10

// Sync makes the contents of f durable, and returns their mark.
func Sync(f *os.File) (Mark, error) {
	info, err := stat(f) // before the sync, so that all that is counted is durable
	if err != nil || info.Size() == 0 {
		return Mark{}, err
	}
	if err := f.Sync(); err != nil {
		return Mark{}, err
	}
	// A new file's name must last too. But a file that has been removed, or whose directory
	// cannot be read, is no reason to go without checkpoints.
	if path, err := pathOf(f); err == nil {
		if err := (vfs.OS{}).SyncDir(filepath.Dir(path)); err != nil && !errors.Is(err, fs.ErrPermission) {
			return Mark{}, err
		}
	}
	sum, err := checksum(f, info.Size())
	return Mark{info.Size(), sum}, err
}

// Check returns ErrMismatch unless f begins with the bytes that m was taken of.
func (m Mark) Check(f *os.File) error {
	info, err := stat(f)
	switch {
	case err != nil || m.AppendedBytes == 0:
		return err
	case m.AppendedBytes < 0 || info.Size() < m.AppendedBytes:
		return errs.Mismatch("%q has %d bytes, but had %d at the save; %s", Name(f), info.Size(), m.AppendedBytes, advice)
	}
	sum, err := checksum(f, m.AppendedBytes)
	if err == nil && sum != m.Checksum {
		return errs.Mismatch("%q is another file than at the save, or its first %d bytes have changed; %s", Name(f), m.AppendedBytes, advice)
	}
	return err
}

const advice = "open the right file without truncating it, or put back what a restore has moved to a .cut file beside it"

// stat refuses what has no length to go back to.
func stat(f *os.File) (fs.FileInfo, error) {
	info, err := f.Stat()
	if err == nil && !info.Mode().IsRegular() {
		return nil, errs.Mismatch("%q is not a regular file; pass none in place of a pipe, a terminal or a device", f.Name())
	}
	return info, err
}

func checksum(f *os.File, length int64) (uint64, error) {
	h, head := xxh3.New(), min(length, window)
	err := cmp.Or(copyRange(h, f, 0, head), copyRange(h, f, max(head, length-window), length))
	return h.Sum64(), err
}

// copyRange copies the bytes of f from start to end, even if f is open only for writing.
func copyRange(dst io.Writer, f *os.File, start, end int64) error {
	if _, err := f.ReadAt(make([]byte, 1), start); errors.Is(err, syscall.EBADF) {
		readable, failure := os.Open(procPath(f))
		if failure != nil {
			return fmt.Errorf("%q is open only for writing, and cannot be opened for reading: %w", Name(f), failure)
		}
		defer func() { _ = readable.Close() }()
		f = readable
	}
	_, err := io.CopyN(dst, io.NewSectionReader(f, start, end-start), end-start)
	if errors.Is(err, io.EOF) {
		return fmt.Errorf("%q has shrunk while it was read", Name(f))
	}
	return err
}

func procPath(f *os.File) string { return fmt.Sprint("/proc/self/fd/", f.Fd()) }

// pathOf returns where f is now. The name by which it was opened may be relative to a
// directory that the program has left, and a descriptor from C has none.
func pathOf(f *os.File) (string, error) {
	info, err := f.Stat()
	if err != nil {
		return "", err
	}
	link, _ := os.Readlink(procPath(f))
	for _, path := range []string{link, f.Name()} {
		if there, err := os.Stat(path); err == nil && os.SameFile(info, there) {
			return path, nil
		}
	}
	return "", errs.Mismatch("%q has been removed or replaced since it was opened", f.Name())
}

// Name returns the best name of f, for messages.
func Name(f *os.File) string {
	path, _ := pathOf(f)
	return cmp.Or(path, f.Name())
}
