//go:build !nompi

package main

// These repeat the flags of package mpi, because cgo does not pass CFLAGS on to importers.

// #cgo !mpich,!mpicc CFLAGS: -isystem /usr/include/x86_64-linux-gnu/mpi
// #cgo !mpich,!mpicc CFLAGS: -isystem /usr/include/aarch64-linux-gnu/mpi
// #cgo !mpich,!mpicc CFLAGS: -isystem /usr/include/powerpc64le-linux-gnu/mpi
// #cgo !mpich,!mpicc LDFLAGS: -lmpi
// #cgo mpich pkg-config: mpich
import "C"
