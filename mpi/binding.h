// Handles cross into Go as Fortran integers, because the C types differ between
// MPIs and some special pointers are fatal on a Go stack. Everything is static,
// so that nothing collides with another binding in the same program.
#include <mpi.h>
#include <sched.h>
#include <string.h>
#include <time.h>

#define COMM(handle) MPI_Comm_f2c(handle)

static inline int started(int err, MPI_Request *r, MPI_Fint *out) {
	if (err == MPI_SUCCESS)
		*out = MPI_Request_c2f(*r);
	return err;
}

static inline long long nanoseconds(void) {
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * 1000000000LL + t.tv_nsec;
}

// await completes a request that was started with the result err. MPI_Wait
// would spin; this sleeps for a sixteenth of the time waited, 2 ms at most.
static inline int await(int err, MPI_Request *request) {
	long long start = nanoseconds();
	for (int done = 0; err == MPI_SUCCESS;) {
		// A collective advances by one step per poll.
		for (int i = 0; i < 4 && err == MPI_SUCCESS && !done; i++)
			err = MPI_Test(request, &done, MPI_STATUS_IGNORE);
		if (done)
			break;
		long long nap = (nanoseconds() - start) / 16;
		if (nap < 10000)
			sched_yield();
		else
			nanosleep(&(struct timespec){0, nap < 2000000 ? nap : 2000000}, NULL);
	}
	return err;
}
