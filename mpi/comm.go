package mpi

/*
#include "binding.h"
#include <signal.h>

// MPICH installs handlers without SA_ONSTACK, which crash a Go program.
static void repair_handlers(void) {
	for (int sig = 1; sig < 32; sig++) {
		struct sigaction a;
		if (sigaction(sig, NULL, &a) != 0 || a.sa_handler == SIG_DFL || a.sa_handler == SIG_IGN || (a.sa_flags & SA_ONSTACK))
			continue;
		a.sa_flags |= SA_ONSTACK;
		sigaction(sig, &a, NULL);
	}
}

static int describe(MPI_Fint handle, int *rank, int *size) {
	MPI_Comm c = COMM(handle);
	int inter;
	if (c == MPI_COMM_NULL || c == (MPI_Comm)0)
		return MPI_ERR_COMM;
#ifdef MPICH
	// MPICH converts any integer to a handle, so check bits 26 to 29, which hold the kind of
	// object.
	if ((handle & 0x3c000000) != (MPI_COMM_WORLD & 0x3c000000))
		return MPI_ERR_COMM;
#endif
	int err = MPI_Comm_test_inter(c, &inter);
	if (err != MPI_SUCCESS || inter)
		return MPI_ERR_COMM;
	MPI_Comm_rank(c, rank);
	return MPI_Comm_size(c, size);
}

static creation duplicate(MPI_Fint handle) {
	MPI_Comm c;
	return adopt(MPI_Comm_dup(COMM(handle), &c), &c);
}

static creation split(MPI_Fint handle, int color, int key) {
	MPI_Comm c;
	return adopt(MPI_Comm_split(COMM(handle), color, key, &c), &c);
}

static int split_without_me(MPI_Fint handle) {
	MPI_Comm none;
	return MPI_Comm_split(COMM(handle), MPI_UNDEFINED, 0, &none);
}

static creation split_node(MPI_Fint handle) {
	MPI_Comm c;
	return adopt(MPI_Comm_split_type(COMM(handle), MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &c), &c);
}

static creation from_ranks(int n, int *ranks) {
	MPI_Group world, group;
	MPI_Comm c;
	MPI_Comm_group(MPI_COMM_WORLD, &world);
	MPI_Group_incl(world, n, ranks, &group);
	creation made = adopt(MPI_Comm_create_group(MPI_COMM_WORLD, group, 0x6b70, &c), &c);
	MPI_Group_free(&group);
	MPI_Group_free(&world);
	return made;
}

static int release(MPI_Fint handle) {
	MPI_Comm c = COMM(handle);
	return MPI_Comm_free(&c);
}

static void abort_job(MPI_Fint handle, int code) { MPI_Abort(COMM(handle), code); }
*/
import "C"

import (
	"errors"
	"fmt"
	"math"
)

// A Comm is an intracommunicator. On a communicator that this package has created, a failed MPI
// call returns an error. Any other communicator keeps the error handler that its owner gave it,
// which by default ends the job.
type Comm struct {
	handle     C.MPI_Fint
	rank, size int
	owned      bool
}

// FromFortran wraps the communicator with the given Fortran handle, as MPI_Comm_c2f returns it.
// The communicator still belongs to its creator, who must free it. FromFortran is local.
func FromFortran(handle int32) (*Comm, error) {
	if err := running(); err != nil {
		return nil, err
	}
	C.repair_handlers()
	var rank, size C.int
	if C.describe(C.MPI_Fint(handle), &rank, &size) != C.MPI_SUCCESS {
		return nil, fmt.Errorf("mpi: %d is not the Fortran handle of an intracommunicator", handle)
	}
	return &Comm{handle: C.MPI_Fint(handle), rank: int(rank), size: int(size)}, nil
}

// FromRanks creates a communicator of the listed world ranks, numbered in the
// order of the list. It is collective over those ranks, which pass the same list.
func FromRanks(ranks []int) (*Comm, error) {
	world, err := World()
	if err != nil {
		return nil, err
	}
	members := make([]C.int, len(ranks))
	seen := make(map[int]bool, len(ranks))
	for i, r := range ranks {
		if r < 0 || r >= world.size || seen[r] {
			return nil, fmt.Errorf("mpi: rank %d is listed twice or is not among the world's %d", r, world.size)
		}
		seen[r], members[i] = true, C.int(r)
	}
	if !seen[world.rank] {
		return nil, fmt.Errorf("mpi: the calling rank %d is not in the list", world.rank)
	}
	return world.created("Comm_create_group", C.from_ranks(C.int(len(members)), &members[0]))
}

func (c *Comm) created(call string, made C.creation) (*Comm, error) {
	if err := c.check(call, made.err); err != nil {
		return nil, err
	}
	child, err := FromFortran(int32(made.handle))
	if err != nil {
		return nil, err
	}
	child.owned = true
	return child, nil
}

// Rank returns the caller's number in c. It is local.
func (c *Comm) Rank() int { return c.rank }

// Size returns the number of ranks in c. It is local.
func (c *Comm) Size() int { return c.size }

// Fortran returns the handle of c for other bindings (MPI_Comm_f2c). It is local.
func (c *Comm) Fortran() int32 { return int32(c.handle) }

// Abort ends the job with the given exit code. It is local.
func (c *Comm) Abort(code int) { C.abort_job(c.handle, C.int(code)) }

// Dup returns a copy of c whose messages never mix with c's. It is collective.
func (c *Comm) Dup() (*Comm, error) {
	return c.created("Comm_dup", C.duplicate(c.handle))
}

// Split returns a communicator of the ranks that pass the same color, ordered by key. The color
// must not be negative, and both numbers must fit an int32. Split is collective. A rank that
// passes bad arguments gets an error, and the other ranks continue without it.
func (c *Comm) Split(color, key int) (*Comm, error) {
	if color < 0 || color > math.MaxInt32 || key != int(int32(key)) {
		err := fmt.Errorf("mpi: color %d or key %d is out of range", color, key)
		return nil, errors.Join(err, check("Comm_split", C.split_without_me(c.handle)))
	}
	return c.created("Comm_split", C.split(c.handle, C.int(color), C.int(key)))
}

// SplitNode returns the communicator of the ranks that can share memory with
// the caller. It is collective.
func (c *Comm) SplitNode() (*Comm, error) {
	return c.created("Comm_split_type", C.split_node(c.handle))
}

// Free releases c if this package created it, and otherwise does nothing. It is collective.
func (c *Comm) Free() error {
	if !c.owned || !Running() {
		return nil
	}
	c.owned = false
	// Open MPI 5 crashes if a late notice of revocation finds that a new communicator has reused
	// the old one's number. A broken communicator therefore stays allocated until MPI ends.
	if c.Broken() {
		return nil
	}
	return check("Comm_free", C.release(c.handle))
}
