package directory

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// LockName is the file that every store has.
const LockName = "ckpt.lock"

// A lock refuses a second writer early. It dies with its process, so it never
// blocks a restart. Safety does not rest on it: locks may be local to a node, or
// missing. Its file names the holder's host, and is empty after a clean close.
type lock struct {
	file vfs.File
	// heir says that the previous holder is known to be gone: it closed the
	// store, or held the lock on this host.
	heir bool
}

func (s Store) lock() (*lock, error) {
	path := filepath.Join(s.Dir, LockName)
	f, err := s.FS.Open(path, vfs.Create)
	if errors.Is(err, fs.ErrExist) {
		f, err = s.FS.Open(path, vfs.Write)
	}
	if err != nil {
		return nil, err
	}
	lockErr := f.Lock()
	record := make([]byte, 512)
	n, readErr := f.Pread(record, 0)
	previous := strings.TrimSpace(string(record[:n]))
	if errors.Is(lockErr, syscall.EWOULDBLOCK) {
		lockErr = fmt.Errorf("%w: %s is held by %s; if that job's node has died, NFS 4 keeps its lock until the lease ends, "+
			"after 90 s by default, and NFS 3 until you remove the file", errs.ErrLocked, path, cmp.Or(previous, "a job that has left no name"))
	}
	if lockErr != nil && !lacksLocks(lockErr) {
		return nil, errors.Join(lockErr, f.Close())
	}
	host, _ := os.Hostname()
	l := &lock{file: f, heir: readErr == nil && (previous == "" || lockErr == nil && strings.HasPrefix(previous, host+" "))}
	// The record is only a hint, and a full disk must not prevent a restore.
	if f.Truncate(0) == nil {
		_ = vfs.WriteFull(f, fmt.Appendf(nil, "%s pid %d\n", host, os.Getpid()), 0)
		f.StartSync(0, 0) // or an NFS client would keep it to itself
	}
	return l, nil
}

// lacksLocks reports whether a lock was refused because the file system has none.
func lacksLocks(err error) bool {
	return vfs.Unsupported(err) || errors.Is(err, syscall.ENOLCK) || errors.Is(err, syscall.EINVAL)
}

func (l *lock) release() error {
	_ = l.file.Truncate(0) // a stale record only delays the clearing of debris
	return l.file.Close()
}
