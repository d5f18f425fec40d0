// Package arena is the shared memory through which a rank hands data to its
// leader. Each rank owns one ring, which its leader maps too. They wait for each
// other on futexes, so neither spins and neither needs MPI.
package arena

import (
	"errors"
	"fmt"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/ckpt-go/ckpt/internal/libc"
)

// Slots is the number of segments that a ring can hold at once.
const Slots = 4096

const (
	headerSize = Slots * int(unsafe.Sizeof(Slot{}))
	hugePage   = 2 << 20
)

// A Ring is a table of slots followed by page-aligned data.
type Ring struct {
	file   *os.File
	memory []byte // of libc, so that MPI-IO can take it without a copy
	path   string // by which another process can open it
	named  bool   // whether path must be removed
}

// A Handle lets another process of the node attach a ring.
type Handle struct {
	Path          string
	Device, Inode uint64
}

// Anonymous creates an empty ring in a memfd, which vanishes with its last
// process and is not limited by the size of /dev/shm. Others reach it through
// /proc, so they must share the PID namespace.
func Anonymous() (*Ring, error) {
	fd, err := unix.MemfdCreate("ckpt", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	r := &Ring{file: os.NewFile(uintptr(fd), "shared memory"), path: fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), fd)}
	return r.start()
}

// Named creates an empty ring in /dev/shm. Unlink it once it is attached.
func Named() (*Ring, error) {
	f, err := os.CreateTemp("/dev/shm", "ckpt-")
	if err != nil {
		return nil, err
	}
	return (&Ring{file: f, path: f.Name(), named: true}).start()
}

func (r *Ring) start() (*Ring, error) {
	err := errors.Join(r.file.Chmod(0o600), r.attend())
	if err == nil {
		err = r.Grow(0)
	}
	if err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

func identify(path string) (Handle, error) {
	var stat unix.Stat_t
	if err := unix.Stat(path, &stat); err != nil {
		return Handle{}, &os.PathError{Op: "stat", Path: path, Err: err}
	}
	return Handle{path, stat.Dev, stat.Ino}, nil
}

// Handle returns the ring's handle.
func (r *Ring) Handle() (Handle, error) { return identify(r.path) }

// Attach maps another process's ring.
func Attach(h Handle) (*Ring, error) {
	// In another PID namespace the path may lead to some other file.
	found, err := identify(h.Path)
	if err != nil {
		return nil, err
	}
	if found != h {
		return nil, fmt.Errorf("%s is another file in this process", h.Path)
	}
	f, err := os.OpenFile(h.Path, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	r := &Ring{file: f}
	if err := errors.Join(r.attend(), r.Follow()); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

// attend takes a shared lock, which the kernel drops when the process dies.
func (r *Ring) attend() error {
	return os.NewSyscallError("fcntl", unix.FcntlFlock(r.file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_RDLCK}))
}

// Deserted reports whether the other side has closed the ring, has died, or has
// never attached it.
func (r *Ring) Deserted() bool {
	lock := unix.Flock_t{Type: unix.F_WRLCK}
	return unix.FcntlFlock(r.file.Fd(), unix.F_OFD_GETLK, &lock) == nil && lock.Type == unix.F_UNLCK
}

// Unlink removes the ring's name, so that its memory goes with its processes.
func (r *Ring) Unlink() error {
	if !r.named {
		return nil
	}
	r.named = false
	return os.Remove(r.path)
}

// Data returns the ring's data.
func (r *Ring) Data() []byte { return r.memory[headerSize:] }

// Slot returns the slot of the nth segment of a save.
func (r *Ring) Slot(n int) *Slot { return &(*[Slots]Slot)(unsafe.Pointer(&r.memory[0]))[n%Slots] }

// Grow makes room for size bytes of data in an idle ring. The pages are
// reserved, so that a shortage is an error here and not SIGBUS later.
func (r *Ring) Grow(size int) error {
	old, size := len(r.memory), size+headerSize
	if size <= old {
		return nil
	}
	err := r.file.Truncate(int64(size))
	if err == nil {
		err = r.remap(size)
	}
	// Small steps, because a signal makes the kernel undo a whole call.
	for at := old &^ (hugePage - 1); err == nil && at < size; at += hugePage {
		err = r.reserve(at, min(hugePage, size-at))
	}
	if err != nil {
		r.memory = r.memory[:old]
		return errors.Join(fmt.Errorf("reserve %d bytes of shared memory: %w", size, err), r.file.Truncate(int64(old)))
	}
	// One call maps the pages faster than a fault each. Old kernels lack it.
	_ = libc.Advise(r.memory, unix.MADV_POPULATE_WRITE)
	return nil
}

// reserve backs a range with memory: with a huge page if the kernel will, which
// is faster to fault in, to copy to and to hand to a disk.
func (r *Ring) reserve(at, n int) error {
	if n == hugePage && r.allocate(at, 1) == nil && libc.Advise(r.memory[at:at+n], unix.MADV_COLLAPSE) == nil {
		return nil
	}
	return r.allocate(at, n)
}

func (r *Ring) allocate(at, n int) error {
	for {
		if err := unix.Fallocate(int(r.file.Fd()), 0, int64(at), int64(n)); !errors.Is(err, syscall.EINTR) {
			return err
		}
	}
}

// Follow maps what the ring's owner has grown it to. The ring must be idle.
func (r *Ring) Follow() error {
	info, err := r.file.Stat()
	if err != nil || int(info.Size()) <= len(r.memory) {
		return err
	}
	return r.remap(int(info.Size()))
}

// remap maps size bytes of the file at an address that suits huge pages.
func (r *Ring) remap(size int) error {
	memory, err := libc.MapFile(r.file, size, hugePage)
	if err == nil {
		libc.Unmap(r.memory)
		r.memory = memory
	}
	return err
}

// Close unmaps the ring.
func (r *Ring) Close() error {
	libc.Unmap(r.memory)
	r.memory = nil
	return errors.Join(r.Unlink(), r.file.Close())
}
