// Package plaininit stands for a program's own MPI binding, which starts MPI
// with a plain MPI_Init and knows nothing of package mpi.
package plaininit

// #cgo !mpich,!mpicc CFLAGS: -isystem /usr/include/x86_64-linux-gnu/mpi
// #cgo !mpich,!mpicc CFLAGS: -isystem /usr/include/aarch64-linux-gnu/mpi
// #cgo !mpich,!mpicc CFLAGS: -isystem /usr/include/powerpc64le-linux-gnu/mpi
// #cgo !mpich,!mpicc LDFLAGS: -lmpi
// #cgo mpich pkg-config: mpich
// #include <mpi.h>
import "C"

import "fmt"

// Init starts MPI at its default thread level, MPI_THREAD_SINGLE. It is collective.
func Init() error {
	if code := C.MPI_Init(nil, nil); code != C.MPI_SUCCESS {
		return fmt.Errorf("MPI_Init: error %d", code)
	}
	return nil
}

// Finalize ends MPI. It is collective.
func Finalize() error {
	if code := C.MPI_Finalize(); code != C.MPI_SUCCESS {
		return fmt.Errorf("MPI_Finalize: error %d", code)
	}
	return nil
}
