// Package mpiio is a thin binding to collective MPI file I/O.
//
// It reports what MPI reports, and that is not enough for a checkpoint: Open
// MPI's collective write can succeed after losing data, and ROMIO's sync can
// skip the fsync. Package shared adds the read-back and the fsync.
//
// As in package mpi, and for the reason given there, MPI never sees a Go slice.
// Data is copied through a buffer of the C library, 16 MiB at a time, so a larger
// transfer becomes several collective calls. Each transfer begins with a small
// reduction, in which the ranks agree on their number.
package mpiio

/*
#include "../mpi/handles.h"
#include <stdlib.h>

static int open_file(MPI_Fint comm, char *path, int create, char **hints, int nhints, MPI_Fint *out) {
	MPI_Info info;
	MPI_File f;
	MPI_Info_create(&info);
	for (int i = 0; i < nhints; i += 2)
		MPI_Info_set(info, hints[i], hints[i + 1]);
	int mode = create ? MPI_MODE_CREATE | MPI_MODE_RDWR : MPI_MODE_RDONLY;
	int err = MPI_File_open(MPI_Comm_f2c(comm), path, mode, info, &f);
	MPI_Info_free(&info);
	if (err == MPI_SUCCESS)
		*out = MPI_File_c2f(f);
	return err;
}

static int transfer(MPI_Fint handle, int write, long long offset, char *data, int n, int *count) {
	MPI_File f = MPI_File_f2c(handle);
	MPI_Status s;
	int err = write ? MPI_File_write_at_all(f, offset, data, n, MPI_BYTE, &s)
	                : MPI_File_read_at_all(f, offset, data, n, MPI_BYTE, &s);
	return err != MPI_SUCCESS || n == 0 ? err : MPI_Get_count(&s, MPI_BYTE, count);
}

static int sync_file(MPI_Fint handle) { return MPI_File_sync(MPI_File_f2c(handle)); }

static int close_file(MPI_Fint handle) {
	MPI_File f = MPI_File_f2c(handle);
	return MPI_File_close(&f);
}
*/
import "C"

import (
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"unsafe"

	"github.com/ckpt-go/ckpt/internal/libc"
	"github.com/ckpt-go/ckpt/mpi"
)

// MaxTransfer is the most bytes that one rank moves in one call.
const MaxTransfer = 1 << 30

// maxCopy is the most bytes that are copied at a time.
const maxCopy = 16 << 20

// maxPath keeps Open MPI from overflowing the name of its lock file.
const maxPath = 235

// A File is a file that all ranks of a communicator have open.
type File struct {
	handle C.MPI_Fint
	path   string
	comm   *mpi.Comm // its own, since the caller may use or free the original
}

// CheckPath returns an error if some MPI would misread or crash on the absolute
// path. It is local.
func CheckPath(path string) error {
	switch {
	case len(path) > maxPath:
		return fmt.Errorf("path %s is longer than the %d bytes that Open MPI can open", path, maxPath)
	case strings.Contains(path, ":"):
		return fmt.Errorf("path %s holds a colon, which ROMIO takes for a driver prefix", path)
	}
	return nil
}

// Create opens a file for writing, creating it if needed. It is collective,
// with the same arguments everywhere, and may fail on some ranks alone.
func Create(c *mpi.Comm, path string, hints Hints) (*File, error) { return open(c, path, 1, hints) }

// Open opens a file for reading. It is collective, like [Create].
func Open(c *mpi.Comm, path string, hints Hints) (*File, error) { return open(c, path, 0, hints) }

func open(c *mpi.Comm, path string, create C.int, hints Hints) (*File, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if err := CheckPath(path); err != nil {
		return nil, err
	}
	if err := hints.Check(); err != nil {
		return nil, err
	}
	f := &File{path: path}
	if f.comm, err = c.Dup(); err != nil {
		return nil, err
	}
	args := []*C.char{C.CString(path)}
	for key, value := range hints {
		args = append(args, C.CString(key), C.CString(value))
	}
	var handle C.MPI_Fint
	code := C.open_file(C.MPI_Fint(c.Fortran()), args[0], create, unsafe.SliceData(args[1:]), C.int(len(args)-1), &handle) //nolint:gocritic // it flags the code that cgo generates
	for _, s := range args {
		C.free(unsafe.Pointer(s))
	}
	if err := f.check("File_open", code); err != nil {
		return nil, cmp.Or(err, f.comm.Free())
	}
	f.handle = handle
	return f, nil
}

// WriteAtAll writes at most MaxTransfer bytes at offset. It is collective; a
// rank with nothing to write passes an empty slice.
func (f *File) WriteAtAll(data []byte, offset int64) error {
	return f.transfer("File_write_at_all", 1, data, offset, io.ErrShortWrite)
}

// ReadAtAll fills dst from offset. It is collective, like WriteAtAll.
func (f *File) ReadAtAll(dst []byte, offset int64) error {
	return f.transfer("File_read_at_all", 0, dst, offset, io.ErrUnexpectedEOF)
}

func (f *File) transfer(call string, write C.int, data []byte, offset int64, short error) error {
	// An oversized request still joins the collective, and ends as a short one.
	rest, step := data[:min(len(data), MaxTransfer)], maxCopy
	if libc.Owns(data) {
		step = MaxTransfer
	}
	// A count that is damaged in transit would keep ranks here for ever. So three copies travel, and the middle one counts.
	rounds := slices.Repeat([]int64{int64(max(1, (len(rest)+step-1)/step))}, 3)
	if err := mpi.Allreduce(f.comm, rounds, mpi.Max); err != nil {
		return fmt.Errorf("%s: %w", f.path, err)
	}
	slices.Sort(rounds)
	var failure error
	moved := 0
	for range rounds[1] {
		part := rest[:min(len(rest), step)]
		n, err := f.round(call, write, part, offset+int64(moved))
		moved, rest, failure = moved+n, rest[len(part):], cmp.Or(failure, err)
		if err != nil || n < len(part) {
			rest = nil // the other ranks still need this one in their rounds
		}
	}
	if failure != nil || moved == len(data) {
		return failure
	}
	return &fs.PathError{Op: "MPI_" + call, Path: f.path, Err: short}
}

// round makes one collective call, and returns how many bytes MPI says it has moved.
func (f *File) round(call string, write C.int, data []byte, offset int64) (int, error) {
	loan, shortage := libc.StandIn(data) // without memory, the rank joins with nothing
	loan.Load(data)                      // also for a read: Open MPI may count bytes that it has not set
	var count C.int
	code := C.transfer(f.handle, write, C.longlong(offset), (*C.char)(unsafe.Pointer(unsafe.SliceData(loan.Bytes))), C.int(len(loan.Bytes)), &count)
	if write == 0 {
		loan.Store(data)
	}
	loan.Return() // the call blocks, so MPI is done with it even after a failure
	return int(count), cmp.Or(shortage, f.check(call, code))
}

// Sync asks MPI to push written data to storage. It is collective.
func (f *File) Sync() error { return f.check("File_sync", C.sync_file(f.handle)) }

// Close closes the file. It is collective.
func (f *File) Close() error {
	return cmp.Or(f.check("File_close", C.close_file(f.handle)), f.comm.Free())
}

var errnos = map[C.int]syscall.Errno{
	C.MPI_ERR_ACCESS:       syscall.EACCES,
	C.MPI_ERR_FILE_EXISTS:  syscall.EEXIST,
	C.MPI_ERR_IO:           syscall.EIO,
	C.MPI_ERR_NO_SPACE:     syscall.ENOSPC,
	C.MPI_ERR_NO_SUCH_FILE: syscall.ENOENT,
	C.MPI_ERR_QUOTA:        syscall.EDQUOT,
	C.MPI_ERR_READ_ONLY:    syscall.EROFS,
}

func (f *File) check(call string, code C.int) error {
	if code == C.MPI_SUCCESS {
		return nil
	}
	var text [C.MPI_MAX_ERROR_STRING]C.char
	var n, class C.int
	C.MPI_Error_string(code, &text[0], &n)
	C.MPI_Error_class(code, &class)
	var err error = &mpi.Error{Call: call, Class: int(class), Text: C.GoStringN(&text[0], n)}
	if errno, ok := errnos[class]; ok {
		err = fmt.Errorf("%w (%w)", errno, err)
	}
	return fmt.Errorf("%s: %w", f.path, err)
}
