package mpiio

/*
#include <mpi.h>

static int sieve_corrupts(void) {
#ifdef OPEN_MPI
	int version = OMPI_MAJOR_VERSION * 10000 + OMPI_MINOR_VERSION * 100 + OMPI_RELEASE_VERSION;
	return version < 40107 || (version >= 50000 && version < 50006);
#else
	return 0;
#endif
}
*/
import "C"

import "os"

// Before 4.1.7 and 5.0.6, Open MPI's data sieving can corrupt the gaps of a
// collective write, where earlier rounds have put their data. This turns it off
// before any binding starts MPI, unless the user has chosen.
func init() {
	const sieving = "OMPI_MCA_fbtl_posix_write_datasieving"
	if _, set := os.LookupEnv(sieving); !set && C.sieve_corrupts() != 0 {
		_ = os.Setenv(sieving, "0") // fails only on a bad name
	}
}
