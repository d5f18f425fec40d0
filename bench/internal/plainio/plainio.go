// Package plainio moves 3-D blocks the way an MPI-IO textbook does: a subarray
// file view, and one collective call per variable.
package plainio

/*
#include "../../../mpi/handles.h"
#include <stdlib.h>

// Ranks go on after an error, since the others wait in the next call.
#define TRY(call) do { int e = (call); if (err == MPI_SUCCESS) err = e; } while (0)

static int transfer(MPI_Fint comm, char *path, int writing, int *shape, int *offset, int *size, double *data, int vars) {
	MPI_File file;
	int mode = writing ? MPI_MODE_CREATE | MPI_MODE_WRONLY : MPI_MODE_RDONLY;
	int err = MPI_File_open(MPI_Comm_f2c(comm), path, mode, MPI_INFO_NULL, &file);
	if (err != MPI_SUCCESS)
		return err;
	int cells = size[0] * size[1] * size[2];
	MPI_Datatype block = MPI_DOUBLE;
	if (cells > 0) {
		TRY(MPI_Type_create_subarray(3, shape, size, offset, MPI_ORDER_C, MPI_DOUBLE, &block));
		TRY(MPI_Type_commit(&block));
	}
	// The view repeats, so each variable follows the one before.
	TRY(MPI_File_set_view(file, 0, MPI_DOUBLE, block, "native", MPI_INFO_NULL));
	for (MPI_Offset v = 0; v < vars; v++) {
		if (writing)
			TRY(MPI_File_write_at_all(file, v * cells, data + v * cells, cells, MPI_DOUBLE, MPI_STATUS_IGNORE));
		else
			TRY(MPI_File_read_at_all(file, v * cells, data + v * cells, cells, MPI_DOUBLE, MPI_STATUS_IGNORE));
	}
	if (writing)
		TRY(MPI_File_sync(file));
	TRY(MPI_File_close(&file));
	if (cells > 0)
		TRY(MPI_Type_free(&block));
	return err;
}
*/
import "C"

import (
	"fmt"
	"unsafe"

	"github.com/ckpt-go/ckpt/layout"
	"github.com/ckpt-go/ckpt/mpi"
)

// Write creates and syncs a file of vars arrays of one shape. Data holds the
// caller's box of each in turn, and a box is less than 2 GiB. It is collective.
func Write(comm *mpi.Comm, path string, shape []int, box layout.Box, data []float64, vars int) error {
	return transfer(comm, path, 1, shape, box, data, vars)
}

// Read fills data from a file that [Write] made. It is collective.
func Read(comm *mpi.Comm, path string, shape []int, box layout.Box, data []float64, vars int) error {
	return transfer(comm, path, 0, shape, box, data, vars)
}

func transfer(comm *mpi.Comm, path string, writing C.int, shape []int, box layout.Box, data []float64, vars int) error {
	name := C.CString(path)
	defer C.free(unsafe.Pointer(name))
	code := C.transfer(C.MPI_Fint(comm.Fortran()), name, writing, triple(shape), triple(box.Offset), triple(box.Size),
		(*C.double)(unsafe.SliceData(data)), C.int(vars))
	if code == C.MPI_SUCCESS {
		return nil
	}
	var text [C.MPI_MAX_ERROR_STRING]C.char
	var n C.int
	C.MPI_Error_string(code, &text[0], &n)
	return fmt.Errorf("%s: %s", path, C.GoStringN(&text[0], n))
}

func triple(s []int) *C.int { return &[]C.int{C.int(s[0]), C.int(s[1]), C.int(s[2])}[0] }
