// Everything is static, so that nothing collides with another binding in the
// same program.
#include "handles.h"
#include <string.h>

#define COMM(handle) MPI_Comm_f2c(handle)

static inline int started(int err, MPI_Request *r, MPI_Fint *out) {
	if (err == MPI_SUCCESS)
		*out = MPI_Request_c2f(*r);
	return err;
}
