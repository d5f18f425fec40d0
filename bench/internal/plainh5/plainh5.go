//go:build !nohdf5

// Package plainh5 moves 3-D blocks the way a parallel HDF5 tutorial does: a
// contiguous dataset, a hyperslab and one collective call per variable.
package plainh5

/*
#cgo !mpich,!mpicc pkg-config: hdf5-openmpi
#cgo mpich pkg-config: hdf5-mpich
#cgo mpicc LDFLAGS: -lhdf5
#include <hdf5.h>
#include <stdio.h>
#include <stdlib.h>

// Ranks go on after an error, since the others wait in the next call.
#define TRY(call) do { if ((call) < 0 && !failed) failed = #call; } while (0)

// transfer returns the first call that failed, or NULL.
static const char *transfer(MPI_Fint comm, char *path, int writing, hsize_t *shape, hsize_t *offset, hsize_t *size, double *data, int vars) {
	const char *failed = NULL;
	hid_t access = H5Pcreate(H5P_FILE_ACCESS);
	TRY(H5Pset_fapl_mpio(access, MPI_Comm_f2c(comm), MPI_INFO_NULL));
	TRY(H5Pset_coll_metadata_write(access, 1));
	hid_t file = writing ? H5Fcreate(path, H5F_ACC_EXCL, H5P_DEFAULT, access) : H5Fopen(path, H5F_ACC_RDONLY, access);
	TRY(H5Pclose(access));
	if (file < 0)
		return writing ? "H5Fcreate" : "H5Fopen";

	hid_t create = H5Pcreate(H5P_DATASET_CREATE), collective = H5Pcreate(H5P_DATASET_XFER);
	TRY(H5Pset_fill_time(create, H5D_FILL_TIME_NEVER));
	TRY(H5Pset_dxpl_mpio(collective, H5FD_MPIO_COLLECTIVE));
	hid_t slab = H5Screate_simple(3, shape, NULL), block = H5Screate_simple(3, size, NULL);
	TRY(H5Sselect_hyperslab(slab, H5S_SELECT_SET, offset, NULL, size, NULL));
	size_t cells = size[0] * size[1] * size[2];
	for (int v = 0; v < vars; v++) {
		char name[16];
		snprintf(name, sizeof name, "v%d", v);
		hid_t set;
		if (writing) {
			TRY(set = H5Dcreate2(file, name, H5T_NATIVE_DOUBLE, slab, H5P_DEFAULT, create, H5P_DEFAULT));
			TRY(H5Dwrite(set, H5T_NATIVE_DOUBLE, block, slab, collective, data + v * cells));
		} else {
			TRY(set = H5Dopen2(file, name, H5P_DEFAULT));
			TRY(H5Dread(set, H5T_NATIVE_DOUBLE, block, slab, collective, data + v * cells));
		}
		TRY(H5Dclose(set));
	}
	TRY(H5Sclose(block));
	TRY(H5Sclose(slab));
	TRY(H5Pclose(collective));
	TRY(H5Pclose(create));
	TRY(H5Fclose(file));
	return failed;
}
*/
import "C"

import (
	"fmt"
	"unsafe"

	"github.com/ckpt-go/ckpt/layout"
	"github.com/ckpt-go/ckpt/mpi"
)

// Write creates a file of vars datasets of one shape, and does not sync it.
// Data holds the caller's box of each in turn. It is collective.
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
	failed := C.transfer(C.MPI_Fint(comm.Fortran()), name, writing, triple(shape), triple(box.Offset), triple(box.Size),
		(*C.double)(unsafe.SliceData(data)), C.int(vars))
	if failed != nil {
		return fmt.Errorf("%s: %s failed", path, C.GoString(failed))
	}
	return nil
}

func triple(s []int) *C.hsize_t {
	return &[]C.hsize_t{C.hsize_t(s[0]), C.hsize_t(s[1]), C.hsize_t(s[2])}[0]
}
