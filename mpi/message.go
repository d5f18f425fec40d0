package mpi

/*
#include "binding.h"

static int peer(int rank) { return rank < 0 ? MPI_PROC_NULL : rank; }

// MPICH's own MPI_Sendrecv spins, and starves a neighbour that shares the core.
static int sendrecv(MPI_Fint c, char *out, int nout, int to, char *in, int nin, int from) {
	MPI_Request receive, send;
	int err = MPI_Irecv(in, nin, MPI_BYTE, peer(from), 0, COMM(c), &receive);
	if (err != MPI_SUCCESS)
		return err;
	err = await(MPI_Isend(out, nout, MPI_BYTE, peer(to), 0, COMM(c), &send), &send);
	if (err != MPI_SUCCESS)
		MPI_Cancel(&receive); // MPI must be done with the buffer before Go has it back
	int received = await(MPI_SUCCESS, &receive);
	return err != MPI_SUCCESS ? err : received;
}

static int issend(MPI_Fint c, char *data, int n, int to, int tag, MPI_Fint *out) {
	MPI_Request r;
	return started(MPI_Issend(data, n, MPI_BYTE, to, tag, COMM(c), &r), &r, out);
}

static int ibarrier(MPI_Fint c, MPI_Fint *out) {
	MPI_Request r;
	return started(MPI_Ibarrier(COMM(c), &r), &r, out);
}

static int test(MPI_Fint handle, int *done) {
	MPI_Request r = MPI_Request_f2c(handle);
	return MPI_Test(&r, done, MPI_STATUS_IGNORE);
}

static int wait_for(MPI_Fint handle) {
	MPI_Request r = MPI_Request_f2c(handle);
	return await(MPI_SUCCESS, &r);
}

static int probe(MPI_Fint c, int tag, int *from, int *n) {
	MPI_Status s;
	int found, err = MPI_Iprobe(MPI_ANY_SOURCE, tag, COMM(c), &found, &s);
	*from = -1;
	if (err != MPI_SUCCESS || !found)
		return err;
	*from = s.MPI_SOURCE;
	return MPI_Get_count(&s, MPI_BYTE, n);
}

static int receive(MPI_Fint c, char *data, int n, int from, int tag) {
	MPI_Request r;
	return await(MPI_Irecv(data, n, MPI_BYTE, from, tag, COMM(c), &r), &r);
}
*/
import "C"

import (
	"runtime"
	"sync"
)

// NoRank stands for a missing neighbour in [Sendrecv].
const NoRank = -1

// Sendrecv sends out to one rank while it receives in from another, with tag 0.
// T must be free of pointers. It involves only those ranks.
func Sendrecv[T any](c *Comm, out []T, to int, in []T, from int) error {
	nout, nin := len(bytesOf(out)), len(bytesOf(in))
	if err := checkLength(max(nout, nin)); err != nil {
		return err
	}
	return check("Sendrecv", C.sendrecv(c.handle, address(out), C.int(nout), C.int(to), address(in), C.int(nin), C.int(from)))
}

// A Request is an operation in progress. Call Test until it is done, or Wait. One
// that is dropped before then never frees its buffer, since MPI may still use it.
type Request struct {
	handle C.MPI_Fint
	done   bool
	buffer runtime.Pinner // MPI uses it after the call that started the request
}

// unfinished keeps requests, and so their buffers, from the garbage collector.
var unfinished sync.Map

// Issend starts to send data, which must not change until the request is done.
// That is not before the receiver has begun to take it. It is local.
func (c *Comm) Issend(data []byte, to, tag int) (*Request, error) {
	if err := checkLength(len(data)); err != nil {
		return nil, err
	}
	r := new(Request)
	if len(data) > 0 {
		r.buffer.Pin(&data[0])
	}
	var handle C.MPI_Fint
	code := C.issend(c.handle, address(data), C.int(len(data)), C.int(to), C.int(tag), &handle)
	return r.start("Issend", code, handle)
}

// Ibarrier starts a barrier. It is collective, and does not wait.
func (c *Comm) Ibarrier() (*Request, error) {
	var handle C.MPI_Fint
	code := C.ibarrier(c.handle, &handle)
	return new(Request).start("Ibarrier", code, handle)
}

func (r *Request) start(call string, code C.int, handle C.MPI_Fint) (*Request, error) {
	if err := check(call, code); err != nil {
		r.buffer.Unpin()
		return nil, err
	}
	r.handle = handle
	unfinished.Store(r, nil)
	return r, nil
}

func (r *Request) finish() {
	r.done = true
	r.buffer.Unpin()
	unfinished.Delete(r)
}

// Test advances the request and reports whether it is done; a failed one is.
// It is local.
func (r *Request) Test() (bool, error) {
	if r.done {
		return true, nil
	}
	var done C.int
	err := check("Test", C.test(r.handle, &done))
	if done != 0 || err != nil {
		r.finish()
	}
	return r.done, err
}

// Wait returns once the request is done. It is local.
func (r *Request) Wait() error {
	if r.done {
		return nil
	}
	defer r.finish()
	return check("Wait", C.wait_for(r.handle))
}

// Probe returns the sender and the size of a waiting message with the given
// tag, or NoRank if there is none. It is local.
func (c *Comm) Probe(tag int) (from, size int, err error) {
	var source, n C.int
	err = check("Iprobe", C.probe(c.handle, C.int(tag), &source, &n))
	return int(source), int(n), err
}

// Recv waits for a message and copies it into dst. It involves only the sender.
func (c *Comm) Recv(dst []byte, from, tag int) error {
	if err := checkLength(len(dst)); err != nil {
		return err
	}
	return check("Irecv", C.receive(c.handle, address(dst), C.int(len(dst)), C.int(from), C.int(tag)))
}
