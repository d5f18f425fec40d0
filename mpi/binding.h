// Every C function in this package is static, so that its name cannot collide with another MPI
// binding in the same program.
#include "handles.h"
#include <string.h>

#define COMM(handle) MPI_Comm_f2c(handle)

static inline int started(int err, MPI_Request *r, MPI_Fint *out) {
	if (err == MPI_SUCCESS)
		*out = MPI_Request_c2f(*r);
	return err;
}

// adopt stores the handle of a new communicator in out, and makes it return its errors.
static inline int adopt(int err, MPI_Comm *c, MPI_Fint *out) {
	if (err != MPI_SUCCESS)
		return err;
	*out = MPI_Comm_c2f(*c);
	return MPI_Comm_set_errhandler(*c, MPI_ERRORS_RETURN);
}
