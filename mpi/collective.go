package mpi

// #include "binding.h"
import "C"

import "slices"

// maxPiece is the most bytes that a blocking collective moves in one MPI call. It limits the size
// of the buffer that the call needs.
const maxPiece = 4 << 20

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

// reduction returns the operation of the given kind that combines numbers of type T with op.
func reduction[T Number](kind C.int, op Op) C.operation {
	o := C.operation{kind: kind, number: C.INT64, op: C.int(op)}
	if _, ok := any(T(0)).(float64); ok {
		o.number = C.FLOAT64
	}
	return o
}

// Barrier returns once every rank has called it. It is collective.
func (c *Comm) Barrier() error { return c.run("Ibarrier", sends, nil, C.operation{kind: C.BARRIER}) }

// Ibarrier starts a barrier. It is collective, and does not wait.
func (c *Comm) Ibarrier() (*Request, error) {
	return c.start("Ibarrier", sends, nil, C.operation{kind: C.BARRIER})
}

// inPieces runs an operation on data, at most maxPiece bytes at a time.
func (c *Comm) inPieces(call string, how access, data []byte, o C.operation) error {
	for part := range slices.Chunk(data, maxPiece) {
		if err := c.run(call, how, part, o); err != nil {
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
	return c.inPieces("Ibcast", how, bytesOf(data), C.operation{kind: C.BCAST, peer: C.int(root)})
}

// Allreduce replaces each element of data by the result of op over all ranks. It is collective,
// and data must have the same length on every rank.
func Allreduce[T Number](c *Comm, data []T, op Op) error {
	return c.inPieces("Iallreduce", updates, bytesOf(data), reduction[T](C.ALLREDUCE, op))
}

// Iallreduce starts an [Allreduce] and returns without waiting. The data must not be empty, and
// the caller must not use it until the request is done. Iallreduce is collective.
func Iallreduce[T Number](c *Comm, data []T, op Op) (*Request, error) {
	return c.start("Iallreduce", updates, bytesOf(data), reduction[T](C.ALLREDUCE, op))
}

// Exscan returns, for each element of data, its sum over all lower ranks. It is collective, and
// data must have the same length on every rank.
func Exscan[T Number](c *Comm, data []T) ([]T, error) {
	sums := append([]T{}, data...)
	err := c.inPieces("Iexscan", updates, bytesOf(sums), reduction[T](C.EXSCAN, Sum))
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
		err := c.run("Iallgather", updates, parts[:each*c.size], C.operation{kind: C.ALLGATHER, each: C.int(each)})
		if err != nil {
			return all, err
		}
		for rank := range c.size {
			copy(bytesOf(all)[rank*len(mine)+at:], parts[rank*each:][:each])
		}
	}
	return all, nil
}
