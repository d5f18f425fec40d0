package vfs

import (
	"errors"
	"os"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A memoryFile speeds up large writes to a file on tmpfs. There the system call locks the whole
// file, and allocates a small page at a time. A copy into a mapping needs no lock, and the mapping
// can be given huge pages.
type memoryFile struct {
	once        sync.Once
	onTmpfs     bool
	noHugePages atomic.Bool // the kernel has refused one
}

// write copies data into the file at offset, and reports whether it could. If not, the caller
// makes the system call, which also tells the reason of any failure.
func (m *memoryFile) write(fd int, data []byte, offset int64) (ok bool) {
	m.once.Do(func() {
		var stat unix.Statfs_t
		m.onTmpfs = unix.Fstatfs(fd, &stat) == nil && stat.Type == unix.TMPFS_MAGIC
	})
	var stat unix.Stat_t
	if !m.onTmpfs || unix.Fstat(fd, &stat) != nil || offset+int64(len(data)) > stat.Size { // A mapping cannot extend a file.
		return false
	}
	// A huge page needs an address that is aligned like its offset.
	first, skew := offset&^(hugePage-1), int(offset%hugePage)
	size := RoundUp(skew+len(data), hugePage)
	region, err := unix.Mmap(-1, 0, size+hugePage, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return false
	}
	defer func() { _ = unix.Munmap(region) }() // It fails only for memory that is not mapped.
	pages := region[-uintptr(unsafe.Pointer(&region[0]))%hugePage:][:size]
	if _, err := unix.MmapPtr(fd, first, unsafe.Pointer(&pages[0]), uintptr(size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_FIXED); err != nil {
		return false
	}
	// Only the write that holds the start of a huge page asks for it, and only within the file.
	for at := RoundUp(skew, hugePage); at < size && first+int64(at+hugePage) <= stat.Size && !m.noHugePages.Load(); at += hugePage {
		if unix.Madvise(pages[at:at+1], unix.MADV_POPULATE_WRITE) == nil { // The kernel collapses no empty range.
			err := unix.Madvise(pages[at:at+hugePage], unix.MADV_COLLAPSE)
			m.noHugePages.Store(err != nil && !errors.Is(err, unix.EAGAIN))
		}
	}
	// Getting the pages first makes a full file system an error here, and not SIGBUS below.
	if unix.Madvise(pages[skew&^(os.Getpagesize()-1):skew+len(data)], unix.MADV_POPULATE_WRITE) != nil {
		return false
	}
	// The copy can still fault, if someone truncates the file meanwhile.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() { ok = recover() == nil }()
	for piece := range slices.Chunk(data, 256<<10) { // Go copies a megabyte or more in a slower way on some processors.
		skew += copy(pages[skew:], piece)
	}
	return true
}
