// Package vfs defines the interface through which the library accesses all files. Tests replace it
// in order to make any operation fail, or to simulate a power cut after it.
package vfs

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"unsafe"

	"github.com/ckpt-go/ckpt/internal/memory"
)

// Default is the file system that stores and readers use, for paths and for URLs. Only tests replace it.
var Default = Routed(OS{})

// These are the limits on the page size of any node. All ranks must compute the same layout for a
// file, so they use these constants for it and never NodePageSize.
const (
	// PageSize is the smallest page size. Chunks are padded to a multiple of it.
	PageSize = 4 << 10
	// MaxPageSize is the largest page size. An NFS client writes back whole cached pages, so two
	// nodes must never write to the same page of this size.
	MaxPageSize = 64 << 10
)

// hugePage is the usual size of a huge page.
const hugePage = 2 << 20

// NodePageSize is the page size of this node. Direct I/O aligns offsets, lengths and memory to it.
// Only tests change it.
var NodePageSize = os.Getpagesize()

// A Mode says how to open a file.
type Mode int

// The modes. Without Write or Create a file is opened for reading.
const (
	Read   Mode = 0
	Write  Mode = 1 << iota // read and write a file that exists
	Create                  // create a file that must not exist, and Write it
	Direct                  // let large requests take the fastest way, which on a disk bypasses the page cache
)

// An FS is a file system. Its methods are safe for concurrent use. No change is durable until it
// has been synced.
type FS interface {
	Open(path string, mode Mode) (File, error)
	Mkdir(path string) error
	Rename(from, to string) error
	Link(from, to string) error
	// Remove deletes a file or an empty directory.
	Remove(path string) error
	// ReadDir returns the sorted names in a directory.
	ReadDir(path string) ([]string, error)
	Stat(path string) (fs.FileInfo, error)
	// Free returns the bytes that the user can still write under a path.
	Free(path string) (int64, error)
	// Protect makes a directory private to the user. It fails if another user owns the directory.
	Protect(dir string) error
	// Whereabouts returns a string that distinguishes a directory from any copy of it. All nodes
	// get the same string.
	Whereabouts(dir string) (string, error)
	// SyncDir makes the names in a directory durable.
	SyncDir(path string) error
	// Refresh makes this node see the changes that other nodes have made to a path. Without it,
	// NFS may follow a name to a directory that has since been renamed.
	Refresh(path string)
	// Kind names the file system that holds a path, such as "ext4" or NFS.
	Kind(path string) string
	// Probe tests what the file system of a directory supports. It leaves no file behind.
	Probe(dir string) (Abilities, error)
}

// SameFile reports whether two results of Stat describe the same file. An FS other than [OS] shows
// this by returning equal values from Sys.
func SameFile(a, b fs.FileInfo) bool { return os.SameFile(a, b) || a.Sys() == b.Sys() }

// Identity returns a text that the processes of one node can compare, as SameFile does within one.
func Identity(info fs.FileInfo) string { return fmt.Sprint(identity(info)) }

// A File is an open file. All methods but Close are safe for concurrent use.
type File interface {
	// Pread and Pwrite may move fewer bytes than asked without an error; see
	// ReadFull and WriteFull. Pread returns 0 and nil at the end of the file.
	Pread(dst []byte, offset int64) (int, error)
	Pwrite(data []byte, offset int64) (int, error)
	// Allocate reserves space, where the file system can, and may grow the file.
	Allocate(offset, length int64) error
	Truncate(size int64) error
	// StartSync begins to write a range to the disk, without waiting.
	StartSync(offset, length int64)
	Sync() error
	// Touch marks the file's metadata as changed, so that the next Sync has to
	// reach the file system's journal.
	Touch() error
	// Lock takes an exclusive lock, which lasts until Close. It never waits, and fails with
	// EWOULDBLOCK if someone else holds the lock.
	Lock() error
	Name() string
	Close() error
}

// Unsupported reports whether err says that the file system lacks an operation.
func Unsupported(err error) bool {
	// The kernel's own ENOTSUPP is not meant for programs, but Cray DVS and NFS pass it on.
	const kernelNotSupported = syscall.Errno(524)
	return errors.Is(err, errors.ErrUnsupported) || errors.Is(err, kernelNotSupported)
}

// ReadFull fills dst from offset, or returns io.ErrUnexpectedEOF.
func ReadFull(f File, dst []byte, offset int64) error {
	return ReadAtLeast(f, dst, offset, len(dst))
}

// ReadAtLeast reads into dst from offset until it has read at least n bytes. This allows an
// aligned request to extend past the end of the file.
func ReadAtLeast(f File, dst []byte, offset int64, n int) error {
	for done := 0; done < n; {
		got, err := f.Pread(dst[done:], offset+int64(done))
		if err != nil {
			return err
		}
		if got == 0 {
			return &fs.PathError{Op: "read", Path: f.Name(), Err: io.ErrUnexpectedEOF}
		}
		done += got
	}
	return nil
}

// WriteFull writes all of data at offset.
func WriteFull(f File, data []byte, offset int64) error {
	for len(data) > 0 {
		n, err := f.Pwrite(data, offset)
		if err != nil {
			return err
		}
		if n == 0 {
			return &fs.PathError{Op: "write", Path: f.Name(), Err: io.ErrShortWrite}
		}
		data, offset = data[n:], offset+int64(n)
	}
	return nil
}

// ErrTooLarge is ReadFile's error for a file over the caller's limit.
var ErrTooLarge = errors.New("file is implausibly large")

// ReadFile returns the contents of a file of at most limit bytes.
func ReadFile(fsys FS, path string, limit int64) (_ []byte, err error) {
	f, err := fsys.Open(path, Read) // Opening before Stat makes NFS forget its cached size.
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	info, err := fsys.Stat(path)
	if err != nil {
		return nil, err
	}
	if info.Size() > limit {
		return nil, &fs.PathError{Op: "read", Path: path, Err: ErrTooLarge}
	}
	data := make([]byte, info.Size())
	return data, ReadFull(f, data, 0)
}

// WriteFile creates a file with durable contents. Its name is durable only
// after SyncDir.
func WriteFile(fsys FS, path string, data []byte) error {
	f, err := fsys.Open(path, Create)
	if err != nil {
		return err
	}
	return Seal(f, WriteFull(f, data, 0))
}

// Seal syncs and closes a file after it has been written. The argument err is the result of the
// writing, and if it is not nil, Seal only closes the file. Seal returns the first error. It never
// retries a failed sync, because a retry can succeed although the data is lost.
func Seal(f File, err error) error {
	if err == nil {
		err = f.Sync()
	}
	if closeErr := f.Close(); err == nil {
		err = closeErr
	}
	return err
}

// MkdirAll creates a directory and its missing parents, durably.
func MkdirAll(fsys FS, path string) error {
	parent := filepath.Dir(path)
	fsys.Refresh(path)
	_, err := fsys.Stat(path)
	if errors.Is(err, fs.ErrNotExist) && parent != path {
		// Each parent is made durable before its child is created. So if a job dies here, only the
		// deepest directory can be unsynced.
		if err = MkdirAll(fsys, parent); err == nil {
			err = fsys.Mkdir(path)
		}
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	// The parent is synced even if the directory already existed, because its creator may have
	// died before syncing it. If we lack permission to open the parent, the directory was not
	// created here, and needs no sync.
	if err := fsys.SyncDir(parent); !errors.Is(err, fs.ErrPermission) {
		return err
	}
	return nil
}

// Reserve announces that the caller is about to write the given number of bytes under dir. If dir
// is in memory, Reserve keeps that much memory from other uses, or fails with ENOSPC as a full
// disk would. The caller must call release after the writing, even if Reserve fails.
func Reserve(fsys FS, dir string, bytes int64) (release func(), _ error) {
	if bytes == 0 || !InMemory(fsys.Kind(dir)) {
		return func() {}, nil
	}
	return memory.Promise(bytes), memory.CheckPromises(dir)
}

// RoundUp returns the least multiple of unit that is not below n.
func RoundUp[T int | int64](n, unit T) T { return (n + unit - 1) / unit * unit }

// AlignedBuffer returns n bytes that start on a page boundary. For a large buffer it asks for huge
// pages, which let the kernel send larger requests to the disk.
func AlignedBuffer(n int) []byte {
	unit := uintptr(NodePageSize)
	if n >= hugePage {
		unit = hugePage
	}
	b := make([]byte, n+int(unit))
	b = b[-uintptr(unsafe.Pointer(&b[0]))%unit:][:n:n]
	if n >= hugePage {
		adviseHuge(b)
	}
	return b
}

func misalignment(b []byte) int {
	return int(uintptr(unsafe.Pointer(unsafe.SliceData(b))) % uintptr(NodePageSize))
}

// Buffered returns fsys without direct I/O.
func Buffered(fsys FS) FS { return bufferedFS{fsys} }

type bufferedFS struct{ FS }

func (b bufferedFS) Open(path string, mode Mode) (File, error) { return b.FS.Open(path, mode&^Direct) }
