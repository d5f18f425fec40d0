package mpi

/*
#include "binding.h"

enum { INT64, FLOAT64 };
enum { SUM, MIN, MAX };

static MPI_Datatype datatype(int t) { return t == INT64 ? MPI_INT64_T : MPI_DOUBLE; }
static MPI_Op operation(int op) { return op == SUM ? MPI_SUM : op == MIN ? MPI_MIN : MPI_MAX; }

static int ibarrier(MPI_Fint c, MPI_Fint *out) {
	MPI_Request r;
	return started(MPI_Ibarrier(COMM(c), &r), &r, out);
}

static int ibcast(MPI_Fint c, char *data, int n, int root, MPI_Fint *out) {
	MPI_Request r;
	return started(MPI_Ibcast(data, n, MPI_BYTE, root, COMM(c), &r), &r, out);
}

static int iallreduce(MPI_Fint c, char *data, int n, int t, int op, MPI_Fint *out) {
	MPI_Request r;
	return started(MPI_Iallreduce(MPI_IN_PLACE, data, n, datatype(t), operation(op), COMM(c), &r), &r, out);
}

static int iexscan(MPI_Fint c, char *data, int n, int t, MPI_Fint *out) {
	MPI_Request r;
	return started(MPI_Iexscan(MPI_IN_PLACE, data, n, datatype(t), MPI_SUM, COMM(c), &r), &r, out);
}

static int iallgather(MPI_Fint c, char *all, int each, MPI_Fint *out) {
	MPI_Request r;
	return started(MPI_Iallgather(MPI_IN_PLACE, 0, MPI_BYTE, all, each, MPI_BYTE, COMM(c), &r), &r, out);
}
*/
import "C"

import "slices"

// maxPiece is the most bytes that a blocking collective moves in one MPI call. It limits the size
// of the buffer that the call needs.
const maxPiece = 4 << 20

// numberSize is the size in bytes of every Number.
const numberSize = 8

// An Op combines the values of all ranks.
type Op int

// The reductions.
const (
	Sum Op = C.SUM
	Min Op = C.MIN
	Max Op = C.MAX
)

// Number lists the types that reductions accept. Unsigned integers are left out, because MPICH 4.0
// compares them as if they were signed.
type Number interface{ int64 | float64 }

func datatype[T Number]() C.int {
	if _, ok := any(T(0)).(float64); ok {
		return C.FLOAT64
	}
	return C.INT64
}

// Barrier returns once every rank has called it. It is collective.
func (c *Comm) Barrier() error { return c.run("Ibarrier", sends, nil, c.ibarrier) }

// Ibarrier starts a barrier. It is collective, and does not wait.
func (c *Comm) Ibarrier() (*Request, error) { return c.start("Ibarrier", sends, nil, c.ibarrier) }

func (c *Comm) ibarrier(_ *C.char, _ C.int, request *C.MPI_Fint) C.int {
	return C.ibarrier(c.handle, request)
}

// inPieces runs an operation on data, at most maxPiece bytes at a time.
func (c *Comm) inPieces(call string, how access, data []byte, begin starter) error {
	for part := range slices.Chunk(data, maxPiece) {
		if err := c.run(call, how, part, begin); err != nil {
			return err
		}
	}
	return nil
}

// Bcast copies the data of the rank root to all ranks. T must not contain pointers. Bcast is
// collective, and data must have the same length on every rank.
func Bcast[T any](c *Comm, data []T, root int) error {
	how := overwrites
	if c.rank == root {
		how = sends
	}
	return c.inPieces("Ibcast", how, bytesOf(data), func(buffer *C.char, n C.int, request *C.MPI_Fint) C.int {
		return C.ibcast(c.handle, buffer, n, C.int(root), request)
	})
}

// Allreduce replaces each element of data by the result of op over all ranks. It is collective,
// and data must have the same length on every rank.
func Allreduce[T Number](c *Comm, data []T, op Op) error {
	return c.inPieces("Iallreduce", updates, bytesOf(data), iallreduce[T](c, op))
}

// Iallreduce starts an [Allreduce] and returns without waiting. The data must not be empty, and
// the caller must not use it until the request is done. Iallreduce is collective.
func Iallreduce[T Number](c *Comm, data []T, op Op) (*Request, error) {
	return c.start("Iallreduce", updates, bytesOf(data), iallreduce[T](c, op))
}

func iallreduce[T Number](c *Comm, op Op) starter {
	return func(buffer *C.char, n C.int, request *C.MPI_Fint) C.int {
		return C.iallreduce(c.handle, buffer, n/numberSize, datatype[T](), C.int(op), request)
	}
}

// Exscan returns, for each element of data, its sum over all lower ranks. It is collective, and
// data must have the same length on every rank.
func Exscan[T Number](c *Comm, data []T) ([]T, error) {
	sums := append([]T{}, data...)
	err := c.inPieces("Iexscan", updates, bytesOf(sums), func(buffer *C.char, n C.int, request *C.MPI_Fint) C.int {
		return C.iexscan(c.handle, buffer, n/numberSize, datatype[T](), request)
	})
	if c.rank == 0 {
		clear(sums) // MPI leaves the result on rank 0 undefined.
	}
	return sums, err
}

// Allgather returns the data of all ranks, concatenated in rank order. T must not contain
// pointers. Allgather is collective, and data must have the same length on every rank.
func Allgather[T any](c *Comm, data []T) ([]T, error) {
	mine := bytesOf(data)
	if err := checkLength(len(mine) * c.size); err != nil || len(mine) == 0 {
		return nil, err
	}
	all, step := make([]T, len(data)*c.size), min(max(maxPiece/c.size, 1), len(mine))
	parts := make([]byte, step*c.size) // This holds one piece of each rank's data.
	for at := 0; at < len(mine); at += step {
		each := min(step, len(mine)-at)
		copy(parts[c.rank*each:], mine[at:][:each])
		err := c.run("Iallgather", updates, parts[:each*c.size], func(buffer *C.char, _ C.int, request *C.MPI_Fint) C.int {
			return C.iallgather(c.handle, buffer, C.int(each), request)
		})
		if err != nil {
			return all, err
		}
		for rank := range c.size {
			copy(bytesOf(all)[rank*len(mine)+at:], parts[rank*each:][:each])
		}
	}
	return all, nil
}
