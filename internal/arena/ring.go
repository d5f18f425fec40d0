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
)

// Slots is the number of segments that a ring can hold at once.
const Slots = 4096

const headerSize = Slots * int(unsafe.Sizeof(Slot{}))

// A Ring is a table of slots followed by page-aligned data.
type Ring struct {
	file   *os.File
	memory []byte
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
	err := r.file.Chmod(0o600)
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
	if err := r.Follow(); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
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
	size += headerSize
	// Small steps, because a signal makes the kernel undo the whole call.
	const step = 8 << 20
	for at := len(r.memory); at < size; {
		err := unix.Fallocate(int(r.file.Fd()), 0, int64(at), int64(min(step, size-at)))
		switch {
		case err == nil:
			at += step
		case !errors.Is(err, syscall.EINTR):
			return errors.Join(fmt.Errorf("reserve %d bytes of shared memory: %w", size, err), r.file.Truncate(int64(len(r.memory))))
		}
	}
	return r.Follow()
}

// Follow maps what the ring's owner has grown it to. The ring must be idle.
func (r *Ring) Follow() error {
	info, err := r.file.Stat()
	old := len(r.memory)
	if err != nil || int(info.Size()) <= old {
		return err
	}
	var memory []byte
	if old == 0 {
		memory, err = unix.Mmap(int(r.file.Fd()), 0, int(info.Size()), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	} else {
		memory, err = unix.Mremap(r.memory, int(info.Size()), unix.MREMAP_MAYMOVE)
	}
	if err != nil {
		return fmt.Errorf("map %d bytes of shared memory: %w", info.Size(), err)
	}
	r.memory = memory
	if r.path != "" {
		// One call is cheaper than a fault for each page; old kernels lack it.
		_ = unix.Madvise(memory[old&^(os.Getpagesize()-1):], unix.MADV_POPULATE_WRITE)
	}
	return nil
}

// Close unmaps the ring.
func (r *Ring) Close() error {
	err := r.Unlink()
	if r.memory != nil {
		err = errors.Join(err, unix.Munmap(r.memory))
		r.memory = nil
	}
	return errors.Join(err, r.file.Close())
}
