package mpi

/*
#include "binding.h"
#include <sched.h>
#include <stdint.h>
#include <time.h>

static int call(operation o, MPI_Comm c, char *data, int n, MPI_Request *r) {
	MPI_Datatype number = o.number == INT64 ? MPI_INT64_T : MPI_DOUBLE;
	MPI_Op op = o.op == SUM ? MPI_SUM : o.op == MIN ? MPI_MIN : MPI_MAX;
	switch (o.kind) {
	case BARRIER:
		return MPI_Ibarrier(c, r);
	case BCAST:
		return MPI_Ibcast(data, n, MPI_BYTE, o.peer, c, r);
	case ALLREDUCE:
		return MPI_Iallreduce(MPI_IN_PLACE, data, n / sizeof(int64_t), number, op, c, r);
	case EXSCAN:
		return MPI_Iexscan(MPI_IN_PLACE, data, n / sizeof(int64_t), number, op, c, r);
	case ALLGATHER:
		return MPI_Iallgather(MPI_IN_PLACE, 0, MPI_BYTE, data, o.each, MPI_BYTE, c, r);
	case SEND:
		return MPI_Isend(data, n, MPI_BYTE, o.peer, o.tag, c, r);
	case SSEND:
		return MPI_Issend(data, n, MPI_BYTE, o.peer, o.tag, c, r);
	default:
		return MPI_Irecv(data, n, MPI_BYTE, o.peer, o.tag, c, r);
	}
}

// begin starts an operation on n bytes of data, and stores the handle of its request in out.
static int begin(pthread_mutex_t *turn, operation o, MPI_Fint c, char *data, int n, MPI_Fint *out) {
	MPI_Request r;
	int err = IN_TURN(turn, call(o, COMM(c), data, n, &r));
	if (err == MPI_SUCCESS)
		*out = MPI_Request_c2f(r);
	return err;
}

// test polls a request. When a receive is done, it stores the message's length in received, unless
// that is NULL.
static int test(pthread_mutex_t *turn, MPI_Fint handle, int *done, int *received) {
	MPI_Request r = MPI_Request_f2c(handle);
	MPI_Status s;
	int err = IN_TURN(turn, MPI_Test(&r, done, &s));
	return err == MPI_SUCCESS && *done && received ? MPI_Get_count(&s, MPI_BYTE, received) : err;
}

static long long nanoseconds(void) {
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * 1000000000LL + t.tv_nsec;
}

// await waits for a request without spinning as MPI_Wait would. Between polls it sleeps for a
// sixteenth of the time that it has waited so far, but at most 2 ms.
static int await(pthread_mutex_t *turn, MPI_Fint handle, int *received) {
	for (long long start = nanoseconds();;) {
		// A collective advances by one step per poll.
		for (int i = 0; i < 4; i++) {
			int done, err = test(turn, handle, &done, received);
			if (err != MPI_SUCCESS || done)
				return err;
		}
		long long nap = (nanoseconds() - start) / 16;
		if (nap < 10000)
			sched_yield();
		else
			nanosleep(&(struct timespec){0, nap < 2000000 ? nap : 2000000}, NULL);
	}
}

static void cancel(MPI_Fint handle) {
	MPI_Request r = MPI_Request_f2c(handle);
	MPI_Cancel(&r);
}
*/
import "C"

import (
	"fmt"
	"unsafe"

	"github.com/ckpt-go/ckpt/internal/libc"
)

// maxMessage is the most bytes that one call can move, because MPI's counts are C ints.
const maxMessage = 1 << 30

func checkLength(n int) error {
	if n > maxMessage {
		return fmt.Errorf("mpi: a message of %d bytes exceeds the limit of %d", n, maxMessage)
	}
	return nil
}

// bytesOf returns the memory of a slice of pointer-free values, without copying it.
func bytesOf[T any](s []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s)*int(unsafe.Sizeof(*new(T))))
}

// An access says what an operation does with its data.
type access int

const (
	sends      access = iota // The operation only reads the data.
	receives                 // It writes a prefix of the data.
	overwrites               // It writes all of the data.
	updates                  // It reads all of the data, and then writes it.
)

// A Request is an operation in progress. The result reaches the caller's slice only when Wait
// returns or Test reports that the request is done. A request that fails, or that the caller drops
// before it is done, never frees its buffer, because MPI may still be using it.
type Request struct {
	comm     *Comm
	handle   C.MPI_Fint
	done     bool
	*payload // a pointer, which keeps Request comparable as the public API promises
}

// A payload is the data of a request.
type payload struct {
	access access
	data   []byte
	loan   libc.Loan // the C memory that MPI gets in place of data
	// received is where a receive stores the length of its message. It is nil for other
	// operations, whose status holds no length.
	received *C.int
}

// start begins an operation on a copy of data in C memory. All data that this package gives to MPI
// passes through here.
func (c *Comm) start(call string, how access, data []byte, o C.operation) (*Request, error) {
	if err := checkLength(len(data)); err != nil {
		return nil, err
	}
	loan, err := libc.StandIn(data)
	if err != nil {
		return nil, fmt.Errorf("mpi: no buffer of %d bytes for MPI_%s: %w", len(data), call, err)
	}
	if how == sends || how == updates {
		loan.Load(data)
	}
	var handle C.MPI_Fint
	if err := c.check(call, C.begin(turn(), o, c.handle, (*C.char)(unsafe.Pointer(unsafe.SliceData(loan.Bytes))), C.int(len(data)), &handle)); err != nil {
		loan.Return()
		return nil, err
	}
	r := &Request{comm: c, handle: handle, payload: &payload{access: how, data: data, loan: loan}}
	if how == receives {
		r.received = new(C.int)
	}
	return r, nil
}

// run starts an operation and waits for it.
func (c *Comm) run(call string, how access, data []byte, o C.operation) error {
	r, err := c.start(call, how, data, o)
	if err != nil {
		return err
	}
	return r.wait(call)
}

// Test advances the request and reports whether it is done. A request that has failed counts as
// done. Test is local.
func (r *Request) Test() (bool, error) {
	if r.done {
		return true, nil
	}
	var done C.int
	err := r.comm.check("Test", C.test(turn(), r.handle, &done, r.received))
	if done != 0 || err != nil {
		r.finish(err)
	}
	return r.done, err
}

// Wait returns once the request is done. It is local.
func (r *Request) Wait() error { return r.wait("Wait") }

func (r *Request) wait(call string) error {
	if r.done {
		return nil
	}
	err := r.comm.check(call, C.await(turn(), r.handle, r.received))
	r.finish(err)
	return err
}

func (r *Request) finish(err error) {
	r.done = true
	if err != nil {
		return
	}
	if r.received != nil {
		r.data = r.data[:*r.received]
	}
	if r.access != sends {
		r.loan.Store(r.data)
	}
	r.loan.Return()
}

// abandon cancels a receive, so that it cannot consume a later message.
func (r *Request) abandon() {
	C.cancel(r.handle)
	if C.await(turn(), r.handle, nil) == C.MPI_SUCCESS {
		r.loan.Return()
	}
}
