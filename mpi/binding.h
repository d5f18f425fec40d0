// Every C function in this package is static, so that its name cannot collide with another MPI
// binding in the same program.
#include "handles.h"
#include <pthread.h>
#include <string.h>

#define COMM(handle) MPI_Comm_f2c(handle)

enum { BARRIER, BCAST, ALLREDUCE, EXSCAN, ALLGATHER, SEND, SSEND, RECV };
enum { INT64, FLOAT64 };
enum { SUM, MIN, MAX };

// IN_TURN makes a call of MPI that does not block, and holds a mutex meanwhile unless that is NULL.
#define IN_TURN(mutex, call) (take_turn(mutex), end_turn(mutex, call))

static inline void take_turn(pthread_mutex_t *turn) {
	if (turn)
		pthread_mutex_lock(turn);
}

static inline int end_turn(pthread_mutex_t *turn, int err) {
	if (turn)
		pthread_mutex_unlock(turn);
	return err;
}

// An operation is a nonblocking call of MPI, with its arguments other than the data.
typedef struct {
	int kind;
	int peer, tag;  // the other rank of a message, or the root of a broadcast
	int number, op; // of a reduction
	int each;       // the bytes of each rank in a gather
} operation;

// A creation is the result of a call that makes a communicator.
typedef struct {
	int err;
	MPI_Fint handle;
} creation;

// adopt takes a new communicator, and makes it return its errors.
static inline creation adopt(int err, MPI_Comm *c) {
	if (err != MPI_SUCCESS)
		return (creation){err};
	return (creation){MPI_Comm_set_errhandler(*c, MPI_ERRORS_RETURN), MPI_Comm_c2f(*c)};
}
