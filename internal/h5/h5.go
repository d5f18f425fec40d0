// Package h5 binds libhdf5, serial or parallel, and maps checkpoints onto it. All
// of it is local, and none of it needs MPI.
//
// The library never writes to a disk here, since it crashes or hangs after a
// failed write. It builds a file's structure in memory, around data that the
// caller places and writes.
package h5

// #cgo !hdf5serial,!mpich,!mpicc pkg-config: hdf5-openmpi
// #cgo !hdf5serial,mpich pkg-config: hdf5-mpich
// // Go's build cache ignores pkg-config lines, so each choice needs a flag too.
// #cgo mpich CFLAGS: -DCKPT_MPICH
// // A serial build has no pkg-config name that all systems share. These paths are
// // Debian's, and come after those of $CGO_CFLAGS and $CGO_LDFLAGS.
// #cgo hdf5serial CFLAGS: -I/usr/include/hdf5/serial
// #cgo hdf5serial,amd64 LDFLAGS: -L/usr/lib/x86_64-linux-gnu/hdf5/serial
// #cgo hdf5serial,arm64 LDFLAGS: -L/usr/lib/aarch64-linux-gnu/hdf5/serial
// #cgo hdf5serial,ppc64le LDFLAGS: -L/usr/lib/powerpc64le-linux-gnu/hdf5/serial
// #cgo hdf5serial,riscv64 LDFLAGS: -L/usr/lib/riscv64-linux-gnu/hdf5/serial
// #cgo hdf5serial mpicc LDFLAGS: -lhdf5
// #include "binding.h"
import "C"

import (
	"errors"
	"runtime"
	"sync"
	"unsafe"
)

// mutex guards the library, which is seldom built to be thread-safe.
var mutex sync.Mutex

// A session is a series of calls under the mutex. It keeps the first failure;
// the calls after that one fail harmlessly on invalid identifiers.
type session struct {
	err  error
	open []C.hid_t
}

// with runs body in a session, and returns its failure.
func with(body func(*session)) error {
	mutex.Lock()
	defer mutex.Unlock()
	runtime.LockOSThread() // a thread-safe build keeps an error stack for each thread
	defer runtime.UnlockOSThread()
	s := new(session)
	s.check(C.ckpt_h5_enter())
	defer C.ckpt_h5_leave()
	if s.err == nil {
		s.scope(func() { body(s) })
	}
	return s.err
}

// Start initializes the library. A parallel build calls MPI then, if MPI runs,
// so the first call must come from a goroutine that may call MPI.
func Start() error { return with(func(*session) {}) }

func (s *session) fail(err error) {
	if s.err == nil {
		s.err = err
	}
}

// check takes the result of the last call, which is negative if that failed.
func (s *session) check(status C.int) C.int {
	if status < 0 && s.err == nil {
		var text [1024]C.char
		C.ckpt_h5_explain(&text[0], C.size_t(len(text)))
		s.err = errors.New("libhdf5: " + C.GoString(&text[0]))
	}
	return status
}

// own takes a new identifier, which is closed at the end of the scope.
func (s *session) own(id C.hid_t) C.hid_t {
	if id < 0 {
		s.check(-1)
	} else {
		s.open = append(s.open, id)
	}
	return id
}

// scope runs body, and closes the identifiers that it opened.
func (s *session) scope(body func()) {
	mark := len(s.open)
	body()
	for last := len(s.open) - 1; last >= mark; last-- {
		s.check(C.H5Idec_ref(s.open[last]))
	}
	s.open = s.open[:mark]
}

// space returns a dataspace, which is scalar if shape is empty.
func (s *session) space(shape []int) C.hid_t {
	if len(shape) == 0 {
		return s.own(C.H5Screate(C.H5S_SCALAR))
	}
	return s.own(C.H5Screate_simple(C.int(len(shape)), sizes(shape), nil))
}

// name returns text as a C string in Go's memory, valid during one call.
func name(text string) *C.char { return (*C.char)(unsafe.Pointer(unsafe.StringData(text + "\x00"))) }

func sizes(ints []int) *C.hsize_t {
	out := make([]C.hsize_t, len(ints))
	for i, n := range ints {
		out[i] = C.hsize_t(n)
	}
	return unsafe.SliceData(out)
}

// dimensions returns the sizes that get stores, given that it returns their count.
func (s *session) dimensions(get func(*C.hsize_t) C.int) []int {
	var dims [C.H5S_MAX_RANK]C.hsize_t
	ints := make([]int, max(0, s.check(get(&dims[0]))))
	for i := range ints {
		ints[i] = int(dims[i])
	}
	return ints
}
