// Package mpi is a thin binding to MPI. It covers the calls that ckpt and its examples need.
//
// A program either starts MPI with [Init], or starts it through another binding and gets a
// communicator from [World], [FromFortran] or [FromRanks]. At a thread level below
// MPI_THREAD_MULTIPLE, call this package only from the thread that started MPI. Calling
// runtime.LockOSThread in an init function keeps the main goroutine on that thread.
//
// A collective call is one that all ranks of the communicator must make, while a local call
// involves no other rank. Collective calls poll briefly and then sleep, so a rank that waits for a
// slow disk on another node leaves its core free for other work.
//
// # Memory
//
// This package never gives Go memory to MPI. On an RDMA network, MPI remembers the pages of a
// buffer until the C library releases them. Go releases its own memory without telling the C
// library, so a later message could silently carry stale data.
//
// Each call therefore copies its data through a buffer that the C library has mapped. Blocking
// collectives copy 4 MiB at a time, while a message or an [Iallreduce] needs a buffer of its full
// size. Up to 32 MiB of buffers are kept for reuse. This package does not add checksums to the
// data.
//
// If a program also calls MPI through another binding, or through a library such as parallel HDF5,
// it must itself make sure that those calls get C memory.
//
// # Building
//
// A plain build links the system's default MPI, and CC=mpicc selects another one. The build tag
// mpicc drops this package's own compiler flags, which is needed if the wrapper's library is not
// named libmpi. The tag mpich finds MPICH through pkg-config.
//
// For the standard ABI of MPI 5, use the tag mpicc and a wrapper such as MPICH's
// mpicc_abi. A Fortran handle is then what MPI_Comm_toint returns.
package mpi

/*
#include "binding.h"

static int start(void) {
	int level;
	return MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &level);
}

static int links_header_library(void) {
	static char version[16384];
	int n;
	MPI_Get_library_version(version, &n);
	int open_mpi = strncmp(version, "Open MPI", 8) == 0;
#if defined(MPI_ABI_VERSION)
	(void)open_mpi;
	return 1; // The standard header suits the library of any MPI.
#elif defined(OPEN_MPI)
	return open_mpi || strncmp(version, "MPICH", 5) != 0;
#else
	return !open_mpi;
#endif
}

static int thread_multiple(void) {
	int level;
	return MPI_Query_thread(&level) == MPI_SUCCESS && level == MPI_THREAD_MULTIPLE;
}

static MPI_Fint world(void) { return MPI_Comm_c2f(MPI_COMM_WORLD); }
*/
import "C"

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

var (
	errNotStarted = errors.New("mpi: MPI is not started: call mpi.Init first")
	errFinalized  = errors.New("mpi: MPI is already finalized")
	errMixed      = errors.New("mpi: built with one MPI's header and another's library: build with CC=mpicc and -tags mpicc")
)

// startedHere is true if Init started MPI, and false if another binding did.
var startedHere atomic.Bool

// Init starts MPI, asking for MPI_THREAD_MULTIPLE, and returns the world communicator. It locks
// the calling goroutine to its thread. If MPI is already running, Init only returns the
// communicator. It is collective over all ranks of the job.
func Init() (*Comm, error) {
	if err := running(); !errors.Is(err, errNotStarted) {
		return World()
	}
	if _, set := os.LookupEnv(isolated); !set && !Launched() {
		// Without this setting, an Open MPI 4 process that has no launcher forks a daemon, which
		// needs ssh.
		if err := os.Setenv(isolated, "1"); err != nil {
			return nil, err
		}
	}
	runtime.LockOSThread()
	if err := check("Init_thread", C.start()); err != nil {
		return nil, err
	}
	startedHere.Store(true)
	return World()
}

const isolated = "OMPI_MCA_ess_singleton_isolated"

// Finalize ends MPI if [Init] started it. It is collective over the job.
//
// If another binding started MPI, call Finalize after that binding has ended MPI. Otherwise MPICH
// 5 may report a clean exit as a crash, because it relies on C's exit handlers, which Go skips.
func Finalize() (err error) {
	if startedHere.Swap(false) && Running() {
		err = check("Finalize", C.MPI_Finalize())
	}
	if errors.Is(running(), errFinalized) {
		runExitHandlers()
	}
	return err
}

// Running reports whether MPI was started, by any binding, and not yet
// finalized. It is local.
func Running() bool { return running() == nil }

// mixed reports whether the program was compiled with one MPI's header but runs with another's
// library. That can also happen if another binding links an MPI of its own.
var mixed = sync.OnceValue(func() bool { return C.links_header_library() == 0 })

func running() error {
	var started, finalized C.int
	C.MPI_Initialized(&started)
	C.MPI_Finalized(&finalized)
	switch {
	case mixed():
		return errMixed
	case finalized != 0:
		return errFinalized
	case started == 0:
		return errNotStarted
	}
	return nil
}

// Launched reports whether mpirun or srun started this process as a rank of a
// job. It is local, and works before MPI runs.
func Launched() bool {
	return slices.ContainsFunc([]string{"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK"}, func(name string) bool {
		return os.Getenv(name) != ""
	})
}

// ThreadMultiple reports whether any goroutine may call MPI at any time. It is
// local.
func ThreadMultiple() bool { return Running() && C.thread_multiple() != 0 }

// Library returns the name and version of the MPI library, such as
// "Open MPI v4.1.4" or "MPICH Version: 4.0.2". It is local.
func Library() string {
	var text [C.MPI_MAX_LIBRARY_VERSION_STRING]C.char
	var n C.int
	C.MPI_Get_library_version(&text[0], &n)
	line, _, _ := strings.Cut(C.GoString(&text[0]), "\n")
	line, _, _ = strings.Cut(line, ",")
	return strings.Join(strings.Fields(line), " ")
}

// World returns the communicator of all ranks. It is local.
func World() (*Comm, error) {
	if err := running(); err != nil {
		return nil, err
	}
	return FromFortran(int32(C.world()))
}

// An Error is a failed MPI call.
type Error struct {
	Call  string // without the MPI_ prefix
	Class int    // as MPI_Error_class gives it
	Text  string
}

func (e *Error) Error() string { return fmt.Sprintf("MPI_%s: %s", e.Call, e.Text) }

func check(call string, code C.int) error {
	if code == C.MPI_SUCCESS {
		return nil
	}
	var text [C.MPI_MAX_ERROR_STRING]C.char
	var n, class C.int
	C.MPI_Error_string(code, &text[0], &n)
	C.MPI_Error_class(code, &class)
	return &Error{Call: call, Class: int(class), Text: C.GoStringN(&text[0], n)}
}
