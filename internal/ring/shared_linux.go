package ring

import (
	"errors"
	"fmt"
	"math"
	"os"
	"strings"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/ckpt-go/ckpt/internal/team"
)

const (
	headerSize = Slots * int(unsafe.Sizeof(Slot{}))
	hugePage   = 2 << 20

	futexWait, futexWake = 0, 1
	// patience is how long a rank sleeps before it checks on the other side.
	patience = 100 * time.Millisecond
)

// A sharedRing is a Ring in a memory file that two processes map. The file holds
// the slots and then the data, and each slot's state is a futex.
type sharedRing struct {
	file   *os.File
	path   string // by which another process can open the file
	named  bool   // whether path must be removed
	space  team.AddressSpace
	region []byte // what space has reserved
	memory []byte // the part of region where the file is mapped
}

var sharedMakers = []Maker{anonymous, named}

// anonymous creates a ring in a memfd, which vanishes with its last process and is
// not limited by the size of /dev/shm. The leader reaches it through /proc, and so
// must be in the owner's PID namespace.
func anonymous(t team.Team) (Ring, error) {
	fd, err := unix.MemfdCreate("ckpt", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	r := &sharedRing{file: os.NewFile(uintptr(fd), "shared memory"), path: fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), fd)}
	return r.open(t, r.initialize)
}

// named creates a ring in /dev/shm.
func named(t team.Team) (Ring, error) {
	f, err := os.CreateTemp("/dev/shm", "ckpt-")
	if err != nil {
		return nil, err
	}
	r := &sharedRing{file: f, path: f.Name(), named: true}
	return r.open(t, r.initialize)
}

func attachShared(t team.Team, handle string) (Ring, error) {
	// In another PID namespace the path may lead to some other file.
	path, _, _ := strings.Cut(handle, " ")
	found, err := identify(path)
	if err != nil {
		return nil, err
	}
	if found != handle {
		return nil, fmt.Errorf("%s is another file in this process", path)
	}
	f, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	r := &sharedRing{file: f}
	return r.open(t, r.Follow)
}

// open maps the file, and takes a shared lock on it. The kernel drops the lock when
// the process dies, which is how Abandoned finds out.
func (r *sharedRing) open(t team.Team, mapFile func() error) (Ring, error) {
	r.space = kernelSpace{}
	if space, ok := t.(team.AddressSpace); ok {
		r.space = space
	}
	err := os.NewSyscallError("fcntl", unix.FcntlFlock(r.file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_RDLCK}))
	if err == nil {
		err = mapFile()
	}
	if err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

func (r *sharedRing) initialize() error {
	if err := r.file.Chmod(0o600); err != nil {
		return err
	}
	return r.Grow(0)
}

// identify returns the handle of the file at path: that path, its device and its inode.
func identify(path string) (string, error) {
	var stat unix.Stat_t
	if err := unix.Stat(path, &stat); err != nil {
		return "", &os.PathError{Op: "stat", Path: path, Err: err}
	}
	return fmt.Sprintf("%s %d %d", path, stat.Dev, stat.Ino), nil
}

func (r *sharedRing) Handle() (string, error) { return identify(r.path) }

func (r *sharedRing) Abandoned() bool {
	lock := unix.Flock_t{Type: unix.F_WRLCK}
	return unix.FcntlFlock(r.file.Fd(), unix.F_OFD_GETLK, &lock) == nil && lock.Type == unix.F_UNLCK
}

func (r *sharedRing) Unlink() error {
	if !r.named {
		return nil
	}
	r.named = false
	return os.Remove(r.path)
}

func (r *sharedRing) Data() []byte { return r.memory[headerSize:] }

func (r *sharedRing) Slot(n int) *Slot { return &(*[Slots]Slot)(unsafe.Pointer(&r.memory[0]))[n%Slots] }

func (r *sharedRing) Wake(s *Slot, _ State) { futex(s, futexWake, math.MaxInt32, nil) }

func (r *sharedRing) Sleep(s *Slot, seen, _ State) (timedOut bool) {
	timeout := unix.NsecToTimespec(int64(patience))
	return futex(s, futexWait, uint32(seen), &timeout) == unix.ETIMEDOUT
}

// futex can fail only in ways that mean "look at the slot again".
func futex(s *Slot, op int, value uint32, timeout *unix.Timespec) unix.Errno {
	_, _, errno := unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&s.state)), uintptr(op), uintptr(value), uintptr(unsafe.Pointer(timeout)), 0, 0)
	return errno
}

// Grow allocates the pages at once, so that a shortage is an error here and not
// SIGBUS later.
func (r *sharedRing) Grow(size int) error {
	old, size := len(r.memory), size+headerSize
	if size <= old {
		return nil
	}
	err := r.file.Truncate(int64(size))
	if err == nil {
		err = r.remap(size)
	}
	// The steps are small, because a signal makes the kernel undo a whole call.
	for at := old &^ (hugePage - 1); err == nil && at < size; at += hugePage {
		err = r.back(at, min(hugePage, size-at))
	}
	if err != nil {
		r.memory = r.memory[:old]
		return errors.Join(fmt.Errorf("reserve %d bytes of shared memory: %w", size, err), r.file.Truncate(int64(old)))
	}
	// One call maps the pages faster than a fault each. Old kernels lack it.
	_ = unix.Madvise(r.memory, unix.MADV_POPULATE_WRITE)
	return nil
}

// back gives a range of the file its memory. It tries for a huge page, which is
// faster to fault in, to copy to and to hand to a disk.
func (r *sharedRing) back(at, n int) error {
	if n == hugePage && r.allocate(at, 1) == nil && unix.Madvise(r.memory[at:at+n], unix.MADV_COLLAPSE) == nil {
		return nil
	}
	return r.allocate(at, n)
}

func (r *sharedRing) allocate(at, n int) error {
	for {
		if err := unix.Fallocate(int(r.file.Fd()), 0, int64(at), int64(n)); !errors.Is(err, syscall.EINTR) {
			return err
		}
	}
}

func (r *sharedRing) Follow() error {
	info, err := r.file.Stat()
	if err != nil || int(info.Size()) <= len(r.memory) {
		return err
	}
	return r.remap(int(info.Size()))
}

// remap maps size bytes of the file, in a new region and at an address that suits
// huge pages.
func (r *sharedRing) remap(size int) error {
	region, err := r.space.ReserveAddresses(size + hugePage)
	if err != nil {
		return err
	}
	memory := region[-uintptr(unsafe.Pointer(&region[0]))%hugePage:][:size:size]
	_, err = unix.MmapPtr(int(r.file.Fd()), 0, unsafe.Pointer(&memory[0]), uintptr(size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_FIXED)
	if err != nil {
		r.space.ReleaseAddresses(region)
		return os.NewSyscallError("mmap", err)
	}
	r.space.ReleaseAddresses(r.region)
	r.region, r.memory = region, memory
	return nil
}

func (r *sharedRing) Close() error {
	r.space.ReleaseAddresses(r.region)
	r.region, r.memory = nil, nil
	return errors.Join(r.Unlink(), r.file.Close())
}

// kernelSpace is the team.AddressSpace of a team that takes any memory.
type kernelSpace struct{}

func (kernelSpace) ReserveAddresses(size int) ([]byte, error) {
	region, err := unix.Mmap(-1, 0, size, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	return region, os.NewSyscallError("mmap", err)
}

func (kernelSpace) ReleaseAddresses(region []byte) { _ = unix.Munmap(region) } // it fails only for nil
