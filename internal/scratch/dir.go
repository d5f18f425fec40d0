// Package scratch holds the files that a program writes and reads by itself: it
// gives them a private directory, and turns a tree of files into bytes and back.
// Nothing here is synced, since nothing relies on these files after a crash.
package scratch

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/zeebo/xxh3"
)

// A Dir is a private directory. Its process holds a lock on it, so a directory
// that is not locked was left by a dead job.
type Dir struct {
	Path string
	lock *os.File
}

// UserPrefix starts the name of each Dir of this user.
func UserPrefix() string { return fmt.Sprintf("ckpt-files-%d-", os.Getuid()) }

// prefix starts the name of each Dir. It includes the host, since the locks of a
// shared file system may not be visible to other hosts.
func prefix() string {
	host, _ := os.Hostname()
	return fmt.Sprintf("%s%08x-", UserPrefix(), uint32(xxh3.HashString(host)))
}

// createDir creates a directory in base.
func createDir(base string) (*Dir, error) {
	base, err := filepath.Abs(base)
	if err == nil {
		err = os.MkdirAll(base, 0o777)
	}
	for err == nil {
		d := new(Dir)
		if d.Path, err = os.MkdirTemp(base, prefix()); err != nil {
			break
		}
		if d.lock, err = openDir(d.Path); err == nil {
			_ = flock(d.lock, syscall.LOCK_EX) // where there are no locks, no sweep gets one either
			if _, err = os.Stat(d.Path); err == nil {
				return d, nil
			}
			_ = d.lock.Close()
		}
		if errors.Is(err, fs.ErrNotExist) { // a sweep came before the lock
			err = nil
		}
	}
	return nil, err
}

// sweep removes the directories in base that the user's dead jobs have left on this host.
func sweep(base string) error {
	entries, err := os.ReadDir(base)
	own := prefix()
	for _, e := range entries {
		if !strings.HasPrefix(e.Name(), own) {
			continue
		}
		path := filepath.Join(base, e.Name())
		lock, openErr := openDir(path)
		if openErr != nil {
			continue // its process has just removed it, or it is not ours
		}
		if flock(lock, syscall.LOCK_EX|syscall.LOCK_NB) == nil {
			err = errors.Join(err, os.RemoveAll(path))
		}
		err = errors.Join(err, lock.Close())
	}
	return err
}

func openDir(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NOFOLLOW, 0)
}

func flock(f *os.File, how int) error {
	for {
		if err := syscall.Flock(int(f.Fd()), how); !errors.Is(err, syscall.EINTR) {
			return err
		}
	}
}
