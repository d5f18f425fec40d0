package plainio

// These are the directories of Debian's default MPI. They are searched after those of a compiler
// wrapper, so CC=mpicc overrides them.

// #cgo !mpich,!mpicc CFLAGS: -isystem /usr/include/x86_64-linux-gnu/mpi
// #cgo !mpich,!mpicc CFLAGS: -isystem /usr/include/aarch64-linux-gnu/mpi
// #cgo !mpich,!mpicc CFLAGS: -isystem /usr/include/powerpc64le-linux-gnu/mpi
// #cgo !mpich,!mpicc LDFLAGS: -lmpi
// #cgo mpich pkg-config: mpich
import "C"
