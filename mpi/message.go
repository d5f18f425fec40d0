package mpi

/*
#include "binding.h"

static int peer(int rank) { return rank < 0 ? MPI_PROC_NULL : rank; }

static int probe(pthread_mutex_t *turn, MPI_Fint c, int tag, int *from, int *n) {
	MPI_Status s;
	int found, err = IN_TURN(turn, MPI_Iprobe(MPI_ANY_SOURCE, tag, COMM(c), &found, &s));
	*from = -1;
	if (err != MPI_SUCCESS || !found)
		return err;
	*from = s.MPI_SOURCE;
	return MPI_Get_count(&s, MPI_BYTE, n);
}
*/
import "C"

// NoRank stands for a missing neighbour in [Sendrecv].
const NoRank = -1

// Sendrecv sends out to the rank to, and at the same time receives into in from the rank from. It
// uses tag 0, and T must not contain pointers. Only those ranks take part.
func Sendrecv[T any](c *Comm, out []T, to int, in []T, from int) error {
	if err := checkLength(len(bytesOf(out))); err != nil {
		return err
	}
	// MPI_Sendrecv is avoided, because in MPICH it spins and starves a neighbour on the same core.
	receive, err := c.start("Sendrecv", receives, bytesOf(in), C.operation{kind: C.RECV, peer: C.peer(C.int(from))})
	if err != nil {
		return err
	}
	err = c.run("Sendrecv", sends, bytesOf(out), C.operation{kind: C.SEND, peer: C.peer(C.int(to))})
	if err != nil {
		receive.abandon()
		return err
	}
	return receive.wait("Sendrecv")
}

// Issend starts to send data, which must not change until the request is done. The request is not
// done before the receiver has begun to receive the message. Issend is local.
func (c *Comm) Issend(data []byte, to, tag int) (*Request, error) {
	return c.start("Issend", sends, data, C.operation{kind: C.SSEND, peer: C.int(to), tag: C.int(tag)})
}

// Probe returns the sender and the size of a waiting message with the given
// tag, or NoRank if there is none. It is local.
func (c *Comm) Probe(tag int) (from, size int, err error) {
	var source, n C.int
	err = c.check("Iprobe", C.probe(turn(), c.handle, C.int(tag), &source, &n))
	return int(source), int(n), err
}

// Recv waits for a message and copies it into dst. Only the sender and the caller take part.
func (c *Comm) Recv(dst []byte, from, tag int) error {
	return c.run("Irecv", receives, dst, C.operation{kind: C.RECV, peer: C.int(from), tag: C.int(tag)})
}
