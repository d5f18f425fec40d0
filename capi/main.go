// Capi is libckpt, the shared library through which C, C++, Fortran and Python use the engine.
// include/ckpt.h is its interface, and scripts/install.sh builds it.
//
// Each function of the header is a C function that passes the guard of host.h and then calls a Go
// function of this package. The build tag nompi leaves only the reader that Python uses.
package main

/*
#cgo CFLAGS: -I${SRCDIR}/include -DCKPT_NO_MPI -Wall -Wextra -Wno-unused-parameter
#cgo lint CFLAGS: -Werror
#cgo LDFLAGS: -Wl,--wrap=pthread_create -lm
#include <stdlib.h>
#include "host.h"
*/
import "C"

import (
	"errors"
	"fmt"
	"io/fs"
	"runtime/debug"
	"strings"
	"syscall"
	"unsafe"

	"github.com/ckpt-go/ckpt/internal/errs"
)

func main() {}

// goStarted returns once all packages are initialized, as any call from C does.
//
//export goStarted
func goStarted() {}

var (
	errAgain    = errors.New("ckpt: begin again")
	errNotFound = errors.New("not found")
	errUsage    = errors.New("misuse")
)

func usage(format string, args ...any) error {
	return fmt.Errorf("ckpt: %w: %s", errUsage, fmt.Sprintf(format, args...))
}

// A status is the code of the errors that match a sentinel.
type status struct {
	sentinel error
	code     C.int
}

// statuses is in the order of precedence, for errors that match several.
var statuses = []status{
	{errUsage, C.CKPT_ERR_USAGE}, {errAgain, C.CKPT_ERR_AGAIN}, {errNotFound, C.CKPT_ERR_NOT_FOUND},
	{errs.ErrNoCheckpoint, C.CKPT_ERR_NO_CHECKPOINT}, {errs.ErrCorrupt, C.CKPT_ERR_CORRUPT}, {errs.ErrVersion, C.CKPT_ERR_VERSION},
	{errs.ErrMismatch, C.CKPT_ERR_MISMATCH}, {errs.ErrLocked, C.CKPT_ERR_LOCKED}, {errs.ErrExists, C.CKPT_ERR_EXISTS},
	{errs.ErrSkip, C.CKPT_ERR_SKIP}, {errs.ErrProgram, C.CKPT_ERR_CANCELLED},
}

func codeOf(err error) C.int {
	if err == nil {
		return C.CKPT_OK
	}
	for _, s := range statuses {
		if errors.Is(err, s.sentinel) {
			return s.code
		}
	}
	if errnoOf(err) != 0 {
		return C.CKPT_ERR_SYSTEM
	}
	return C.CKPT_ERR_OTHER
}

// errnoOf returns the number of an error, or 0. What a bucket lacks or refuses has that of a file.
func errnoOf(err error) syscall.Errno {
	switch errno, ok := errors.AsType[syscall.Errno](err); {
	case ok:
		return errno
	case errors.Is(err, fs.ErrNotExist):
		return syscall.ENOENT
	case errors.Is(err, fs.ErrPermission):
		return syscall.EACCES
	}
	return 0
}

// withoutGo rewords the advice in the engine's errors that only a Go program could follow.
var withoutGo = strings.NewReplacer(
	"Options.Fresh", "the option fresh",
	`tag it ckpt:",optional"`, "make it optional",
	`the program to import _ "github.com/ckpt-go/ckpt/shared/hdf5"`, "a libckpt that is built with HDF5",
)

// call runs the body of an exported function, and returns its error as a code, with the text
// for ckpt_error. A panic becomes an error too, since the process is the host's.
func call(body func() error) (code C.int) {
	var err error
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("ckpt: internal error: %v\n%s", p, debug.Stack())
		}
		code = codeOf(err)
		if err != nil {
			text := C.CString(withoutGo.Replace(err.Error()))
			defer C.free(unsafe.Pointer(text))
			C.host_fail(text, C.int(errnoOf(err)))
		}
	}()
	err = body()
	return code
}

// set stores a result, unless the caller has passed NULL for it.
func set[T any](result *T, value T) {
	if result != nil {
		*result = value
	}
}
