// Careless hands MPI four buffers that RDMA cannot track, and one that it can.
package main

/*
#cgo !mpich,!mpicc CFLAGS: -isystem /usr/include/x86_64-linux-gnu/mpi
#cgo !mpich,!mpicc CFLAGS: -isystem /usr/include/aarch64-linux-gnu/mpi
#cgo !mpich,!mpicc CFLAGS: -isystem /usr/include/powerpc64le-linux-gnu/mpi
#cgo !mpich,!mpicc LDFLAGS: -lmpi
#cgo mpich pkg-config: mpich
#cgo noescape broadcast
#cgo nocallback broadcast
#include <mpi.h>
#include <sys/mman.h>

static void broadcast(char *data, int n) {
	MPI_Request r;
	MPI_Ibcast(data, n, MPI_BYTE, 0, MPI_COMM_WORLD, &r);
	MPI_Wait(&r, MPI_STATUS_IGNORE);
}
*/
import "C"

import (
	"log"
	"syscall"
	"unsafe"

	"github.com/ckpt-go/ckpt/mpi"
)

const size = 8 << 10

var heap = make([]byte, size)

func main() {
	_, err := mpi.Init()
	check(err)
	const access, private = syscall.PROT_READ | syscall.PROT_WRITE, syscall.MAP_PRIVATE | syscall.MAP_ANON
	var stack [size]byte
	raw, err := syscall.Mmap(-1, 0, size, access, private)
	check(err)
	for _, data := range [][]byte{heap, stack[:], raw} {
		C.broadcast((*C.char)(unsafe.Pointer(&data[0])), size)
	}

	mapped := C.mmap(nil, size, access, private, -1, 0)
	C.broadcast((*C.char)(mapped), size)

	// Libc releases a page of it, which is then mapped again behind its back.
	page := syscall.Getpagesize()
	C.munmap(mapped, C.size_t(page))
	if _, _, errno := syscall.Syscall6(syscall.SYS_MMAP, uintptr(mapped), uintptr(page), access, private|syscall.MAP_FIXED, ^uintptr(0), 0); errno != 0 {
		log.Fatal(errno)
	}
	C.broadcast((*C.char)(mapped), size)
	check(mpi.Finalize())
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
