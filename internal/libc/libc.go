// Package libc holds the only memory that may be given to MPI: what the C library
// maps and unmaps.
//
// An RDMA transport pins a buffer's pages, remembers them by address, and hooks
// libc to learn when they are released. Go releases heap and stack pages with bare
// system calls, as syscall.Munmap does. A later message at such an address would
// move the data of pages that the program no longer has.
//
// Every function of the package is local, and safe for concurrent use.
package libc

// #include <sys/mman.h>
import "C"

import (
	"os"
	"slices"
	"sync"
	"unsafe"
)

// live lists the mappings that exist. There are few: a node's rings, and the loans.
var live struct {
	sync.Mutex
	mappings [][]byte
}

func address(b []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(b))) }

// find returns the index of the mapping that b starts in, or -1. The caller holds the lock.
func find(b []byte) int {
	return slices.IndexFunc(live.mappings, func(m []byte) bool { return address(b)-address(m) < uintptr(len(m)) })
}

// Owns reports whether b is memory of this package.
func Owns(b []byte) bool {
	live.Lock()
	defer live.Unlock()
	return find(b) >= 0
}

func mmap(size int, protection C.int) ([]byte, error) {
	p, err := C.mmap(nil, C.size_t(size), protection, C.MAP_PRIVATE|C.MAP_ANONYMOUS, -1, 0)
	if uintptr(p) == ^uintptr(0) { // MAP_FAILED
		return nil, os.NewSyscallError("mmap", err)
	}
	b := unsafe.Slice((*byte)(p), size)
	live.Lock()
	defer live.Unlock()
	live.mappings = append(live.mappings, b)
	return b, nil
}

// Map returns size bytes of zeros, at least one, until [Unmap].
func Map(size int) ([]byte, error) { return mmap(size, C.PROT_READ|C.PROT_WRITE) }

// Reserve returns size bytes of addresses without memory, until [Unmap]. The caller
// may map a file there by any means, once, before MPI has seen the addresses.
func Reserve(size int) ([]byte, error) { return mmap(size, C.PROT_NONE) }

// Unmap releases the whole mapping that b starts in, if there is one.
func Unmap(b []byte) {
	live.Lock()
	i := find(b)
	if i < 0 {
		live.Unlock()
		return
	}
	whole := live.mappings[i]
	live.mappings = slices.Delete(live.mappings, i, i+1)
	live.Unlock()
	C.munmap(unsafe.Pointer(&whole[0]), C.size_t(len(whole))) // it fails only for a range that is not a mapping
}
