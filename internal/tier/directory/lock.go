package directory

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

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
	// previousGone says that the previous holder is known to have ended: it closed the
	// store, or it held the lock on this host.
	previousGone bool
}

// lockPatience is how long a file system may take to drop a dead rank's lock.
const lockPatience = 5 * time.Second

// awaitLock takes the lock. In a job that survives the death of ranks it waits a while,
// since the survivors may hear of rank 0's death before the file system does.
func (t *Tier) awaitLock() (*lock, error) {
	c := &t.config
	for began := c.Clock.Now(); ; <-c.Clock.After(50 * time.Millisecond) {
		l, err := t.takeLock(c.Team.Host())
		if !errors.Is(err, errs.ErrLocked) || !c.Team.Can().FaultTolerant || c.Clock.Now().Sub(began) > lockPatience {
			return l, err
		}
	}
}

func (s Store) takeLock(host string) (*lock, error) {
	path := filepath.Join(s.Dir, LockName)
	f, err := s.openOrCreate(LockName)
	if err != nil {
		return nil, err
	}
	lockErr := f.Lock()
	holder := make([]byte, 512)
	n, readErr := f.Pread(holder, 0)
	previous := strings.TrimSpace(string(holder[:n]))
	if errors.Is(lockErr, syscall.EWOULDBLOCK) {
		lockErr = fmt.Errorf("%w: %s is held by %s; if that job's node has died, NFS 4 keeps its lock until the lease ends, "+
			"after 90 s by default, and NFS 3 until you remove the file", errs.ErrLocked, path, cmp.Or(previous, "a job that has left no name"))
	}
	if lockErr != nil && !lacksLocks(lockErr) {
		return nil, errors.Join(lockErr, f.Close())
	}
	l := &lock{file: f, previousGone: readErr == nil && (previous == "" || lockErr == nil && strings.HasPrefix(previous, host+" "))}
	// The host's name is only a hint, and a full disk must not prevent a restore.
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
	_ = l.file.Truncate(0) // a stale name only delays the clearing of debris
	return l.file.Close()
}
