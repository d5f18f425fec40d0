// Package libc holds the only memory that may be given to MPI: what the C library
// maps and unmaps.
//
// An RDMA transport pins a buffer's pages, remembers them by address, and hooks
// libc to learn when they are released. Go releases heap and stack pages with bare
// system calls, as syscall.Munmap does. A later message at such an address would
// move the data of pages that the program no longer has.
//
// All of the package is local, and safe for concurrent use.
package libc

// #include <sys/mman.h>
import "C"

import (
	"os"
	"slices"
	"sync"
	"unsafe"
)

// live lists the mappings. There are few: a node's rings, and the loans.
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

func mmap(at unsafe.Pointer, size int, protection, flags, fd C.int) ([]byte, error) {
	p, err := C.mmap(at, C.size_t(size), protection, flags, fd, 0)
	if uintptr(p) == ^uintptr(0) { // MAP_FAILED
		return nil, os.NewSyscallError("mmap", err)
	}
	return unsafe.Slice((*byte)(p), size), nil
}

func anonymous(size int, protection C.int) ([]byte, error) {
	b, err := mmap(nil, size, protection, C.MAP_PRIVATE|C.MAP_ANONYMOUS, -1)
	if err == nil {
		live.Lock()
		defer live.Unlock()
		live.mappings = append(live.mappings, b)
	}
	return b, err
}

// Map returns size bytes of zeros, at least one, until [Unmap].
func Map(size int) ([]byte, error) { return anonymous(size, C.PROT_READ|C.PROT_WRITE) }

// MapFile shares the first size bytes of a file until [Unmap], at a multiple of
// align, which is a power of two and whole pages.
func MapFile(f *os.File, size, align int) ([]byte, error) {
	space, err := anonymous(size+align, C.PROT_NONE)
	if err != nil {
		return nil, err
	}
	at := unsafe.Pointer(&space[-address(space)%uintptr(align)])
	b, err := mmap(at, size, C.PROT_READ|C.PROT_WRITE, C.MAP_SHARED|C.MAP_FIXED, C.int(f.Fd()))
	if err != nil {
		Unmap(space)
	}
	return b, err
}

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

// Advise is madvise, for a part of a mapping that starts on a page.
func Advise(b []byte, advice int) error {
	if failed, err := C.madvise(unsafe.Pointer(unsafe.SliceData(b)), C.size_t(len(b)), C.int(advice)); failed != 0 {
		return os.NewSyscallError("madvise", err)
	}
	return nil
}
