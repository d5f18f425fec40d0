package mpi

/*
#include "binding.h"

enum { INT64, FLOAT64 };
enum { SUM, MIN, MAX };

static MPI_Datatype datatype(int t) { return t == INT64 ? MPI_INT64_T : MPI_DOUBLE; }
static MPI_Op operation(int op) { return op == SUM ? MPI_SUM : op == MIN ? MPI_MIN : MPI_MAX; }

static int barrier(MPI_Fint c) {
	MPI_Request r;
	return await(MPI_Ibarrier(COMM(c), &r), &r);
}

static int bcast(MPI_Fint c, char *data, int n, int root) {
	MPI_Request r;
	return await(MPI_Ibcast(data, n, MPI_BYTE, root, COMM(c), &r), &r);
}

static int allreduce(MPI_Fint c, char *data, int n, int t, int op) {
	MPI_Request r;
	return await(MPI_Iallreduce(MPI_IN_PLACE, data, n, datatype(t), operation(op), COMM(c), &r), &r);
}

static int iallreduce(MPI_Fint c, char *data, int n, int t, int op, MPI_Fint *out) {
	MPI_Request r;
	return started(MPI_Iallreduce(MPI_IN_PLACE, data, n, datatype(t), operation(op), COMM(c), &r), &r, out);
}

static int exscan(MPI_Fint c, char *dst, char *src, int n, int t) {
	MPI_Request r;
	return await(MPI_Iexscan(src, dst, n, datatype(t), MPI_SUM, COMM(c), &r), &r);
}

static int allgather(MPI_Fint c, char *dst, char *src, int n) {
	MPI_Request r;
	return await(MPI_Iallgather(src, n, MPI_BYTE, dst, n, MPI_BYTE, COMM(c), &r), &r);
}
*/
import "C"

import (
	"fmt"
	"slices"
	"unsafe"
)

// maxMessage is the most bytes in one call: MPI counts are C ints.
const maxMessage = 1 << 30

// An Op combines the values of all ranks.
type Op int

// The reductions.
const (
	Sum Op = C.SUM
	Min Op = C.MIN
	Max Op = C.MAX
)

// Number lists the types that reductions take. MPICH 4.0 compares unsigned
// integers as signed ones, so they are left out.
type Number interface{ int64 | float64 }

func datatype[T Number]() C.int {
	if _, ok := any(T(0)).(float64); ok {
		return C.FLOAT64
	}
	return C.INT64
}

// bytesOf views the memory of a slice of pointer-free values.
func bytesOf[T any](s []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s)*int(unsafe.Sizeof(*new(T))))
}

// address is not an unsafe.Pointer, which cgo refuses if it leads into a struct
// that also holds pointers.
func address[T any](s []T) *C.char { return (*C.char)(unsafe.Pointer(unsafe.SliceData(s))) }

func checkLength(n int) error {
	if n > maxMessage {
		return fmt.Errorf("mpi: a message of %d bytes exceeds the limit of %d", n, maxMessage)
	}
	return nil
}

// Barrier returns once every rank has called it. It is collective.
func (c *Comm) Barrier() error { return check("Ibarrier", C.barrier(c.handle)) }

// Bcast copies root's data to all ranks. T must be free of pointers. It is
// collective, with the same length everywhere.
func Bcast[T any](c *Comm, data []T, root int) error {
	for part := range slices.Chunk(bytesOf(data), maxMessage) {
		if err := check("Ibcast", C.bcast(c.handle, address(part), C.int(len(part)), C.int(root))); err != nil {
			return err
		}
	}
	return nil
}

// Allreduce replaces each element of data by op over all ranks. It is
// collective, with the same length everywhere.
func Allreduce[T Number](c *Comm, data []T, op Op) error {
	for part := range slices.Chunk(data, maxMessage/8) {
		if err := check("Iallreduce", C.allreduce(c.handle, address(part), C.int(len(part)), datatype[T](), C.int(op))); err != nil {
			return err
		}
	}
	return nil
}

// Iallreduce starts an [Allreduce] of data, which is not empty, and is MPI's
// until the request is done. It is collective, and does not wait.
func Iallreduce[T Number](c *Comm, data []T, op Op) (*Request, error) {
	if err := checkLength(8 * len(data)); err != nil {
		return nil, err
	}
	r := new(Request)
	r.buffer.Pin(address(data))
	var handle C.MPI_Fint
	code := C.iallreduce(c.handle, address(data), C.int(len(data)), datatype[T](), C.int(op), &handle)
	return r.start("Iallreduce", code, handle)
}

// Exscan returns, for each element of data, the sum over all lower ranks. It is
// collective, with the same length everywhere.
func Exscan[T Number](c *Comm, data []T) ([]T, error) {
	sums := make([]T, len(data))
	if err := checkLength(8 * len(data)); err != nil || len(data) == 0 {
		return sums, err
	}
	err := check("Iexscan", C.exscan(c.handle, address(sums), address(data), C.int(len(data)), datatype[T]()))
	if c.rank == 0 {
		clear(sums) // MPI leaves them undefined
	}
	return sums, err
}

// Allgather returns the data of all ranks, in rank order. T must be free of
// pointers. It is collective, with the same length everywhere.
func Allgather[T any](c *Comm, data []T) ([]T, error) {
	n := len(bytesOf(data))
	if err := checkLength(n * c.size); err != nil || n == 0 {
		return nil, err
	}
	all := make([]T, len(data)*c.size)
	return all, check("Iallgather", C.allgather(c.handle, address(all), address(data), C.int(n)))
}
