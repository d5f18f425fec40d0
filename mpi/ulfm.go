package mpi

/*
#include "binding.h"
#ifdef OPEN_MPI
#include <mpi-ext.h>
#endif

#if defined(OMPI_HAVE_MPI_EXT_FTMPI) && OMPI_HAVE_MPI_EXT_FTMPI

static int tolerant(void) {
	int *on, found;
	return MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_FT, &on, &found) == MPI_SUCCESS && found && *on;
}

static int is_failure(int class) {
	return class == MPIX_ERR_PROC_FAILED || class == MPIX_ERR_PROC_FAILED_PENDING || class == MPIX_ERR_REVOKED;
}

static int revoke_comm(pthread_mutex_t *turn, MPI_Fint c) { return IN_TURN(turn, MPIX_Comm_revoke(COMM(c))); }

static int agree(MPI_Fint c, int *flag) { return MPIX_Comm_agree(COMM(c), flag); }

static creation shrink(MPI_Fint handle) {
	MPI_Comm c;
	return adopt(MPIX_Comm_shrink(COMM(handle), &c), &c);
}

static int broken(MPI_Fint handle) {
	MPI_Comm c = COMM(handle);
	MPI_Group dead;
	int revoked = 0, n = 0;
	if (c == MPI_COMM_NULL || c == (MPI_Comm)0) // The communicator has been freed.
		return 0;
	MPIX_Comm_is_revoked(c, &revoked);
	if (MPIX_Comm_get_failed(c, &dead) == MPI_SUCCESS) {
		MPI_Group_size(dead, &n);
		MPI_Group_free(&dead);
	}
	return revoked || n > 0;
}

#else

static int tolerant(void) { return 0; }
static int is_failure(int class) { return 0; }
static int revoke_comm(pthread_mutex_t *turn, MPI_Fint c) { return MPI_ERR_OTHER; }
static int agree(MPI_Fint c, int *flag) { return MPI_ERR_OTHER; }
static creation shrink(MPI_Fint c) { return (creation){MPI_ERR_OTHER}; }
static int broken(MPI_Fint c) { return 0; }

#endif

static pthread_mutex_t *turn_if_tolerant(void) {
	static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
	return tolerant() ? &turn : NULL;
}
*/
import "C"

import (
	"errors"
	"fmt"
	"sync"
)

// ErrRankFailed matches, through errors.Is, the error of a call that has met a
// dead rank or a revoked communicator. The same call may succeed on other ranks.
var ErrRankFailed = errors.New("mpi: a rank has died, or the communicator is revoked")

var errNoFaultTolerance = fmt.Errorf("mpi: surviving a dead rank needs Open MPI 5 and mpirun --with-ft ulfm: %w", errors.ErrUnsupported)

// Is reports whether target is [ErrRankFailed] and e is such a failure.
func (e *Error) Is(target error) bool {
	return target == ErrRankFailed && C.is_failure(C.int(e.Class)) != 0
}

// check returns the error of a call on c. If a rank dies between two steps of a collective, Open
// MPI reports only a vague error, so check adds ErrRankFailed if c is known to be broken.
func (c *Comm) check(call string, code C.int) error {
	err := check(call, code)
	if e, ok := errors.AsType[*Error](err); ok && vague[e.Class] && c.Broken() {
		return fmt.Errorf("%w: %w", err, ErrRankFailed)
	}
	return err
}

var vague = map[int]bool{C.MPI_ERR_OTHER: true, C.MPI_ERR_INTERN: true, C.MPI_ERR_UNKNOWN: true}

// FaultTolerant reports whether the job can survive a dead rank (ULFM). That needs Open MPI 5 and
// mpirun --with-ft ulfm. Without it, [Comm.Revoke], [Comm.Shrink] and [Comm.Agree] return
// errors.ErrUnsupported. FaultTolerant is local.
//
// An error on the world communicator still ends the job, so work on a [Comm.Dup].
//
// Open MPI 5.0.10 and 5.0.11 can crash a rank that learns of a death while it creates a
// communicator, as Dup, Split and ckpt.Open do. Version 5.0.8 does not have this bug.
func FaultTolerant() bool { return Running() && C.tolerant() != 0 }

// turn returns the mutex with which the threads of a fault-tolerant job take turns in MPI, and nil in
// any other job. Open MPI 5 deadlocks if one thread sends on a broken TCP connection while another
// receives on it, and any poll can do either. MPI must be running.
var turn = sync.OnceValue(func() *C.pthread_mutex_t { return C.turn_if_tolerant() })

// Revoke makes all calls on c fail on every rank, including those in progress, so that no rank
// waits for one that has given up. Only Shrink, Agree and Free still work. Revoke is local.
func (c *Comm) Revoke() error {
	if !FaultTolerant() {
		return errNoFaultTolerance
	}
	return check("Comm_revoke", C.revoke_comm(turn(), c.handle))
}

// Broken reports whether the caller has learned that c is revoked, or that one
// of its ranks is dead. It is local.
func (c *Comm) Broken() bool { return FaultTolerant() && C.broken(c.handle) != 0 }

// Shrink returns a communicator of the ranks of c that are still alive, in the same order. It is
// collective over those ranks.
func (c *Comm) Shrink() (*Comm, error) {
	if !FaultTolerant() {
		return nil, errNoFaultTolerance
	}
	return c.created("Comm_shrink", C.shrink(c.handle))
}

// Agree reports whether every living rank passes true, and all of them get the same answer. If a
// rank is dead, Agree returns that answer together with [ErrRankFailed]. It is collective over the
// living ranks.
func (c *Comm) Agree(ok bool) (bool, error) {
	if !FaultTolerant() {
		return false, errNoFaultTolerance
	}
	var flag C.int
	if ok {
		flag = 1
	}
	err := check("Comm_agree", C.agree(c.handle, &flag))
	return flag != 0, err
}
