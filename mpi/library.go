package mpi

/*
#include "binding.h"
*/
import "C"

import "strings"

// Library returns the name and version of the MPI library, such as
// "Open MPI v4.1.4" or "MPICH Version: 4.0.2". It is local.
func Library() string {
	var text [C.MPI_MAX_LIBRARY_VERSION_STRING]C.char
	var n C.int
	C.MPI_Get_library_version(&text[0], &n)
	line, _, _ := strings.Cut(C.GoString(&text[0]), "\n")
	line, _, _ = strings.Cut(line, ",")
	return strings.Join(strings.Fields(line), " ")
}
