// Package host prepares a Linux machine for a fair measurement, and reads how much of each
// resource the process has used. All its functions are local.
package host

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"time"

	"golang.org/x/sys/unix"
)

// Warm touches and frees n bytes of memory. A virtual machine returns idle memory to its host, so
// without this a contender that uses the page cache would pay for getting that memory back.
func Warm(n int) error {
	pages, err := unix.Mmap(-1, 0, max(n, 1), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return fmt.Errorf("touching %d bytes of memory: %w", n, err)
	}
	// The page cache also uses large blocks of memory, so warm those too. If there are no huge
	// pages, small ones will do.
	_ = unix.Madvise(pages, unix.MADV_HUGEPAGE)
	for i := 0; i < n; i += 4096 {
		pages[i] = 1
	}
	return unix.Munmap(pages)
}

// Files lists the regular files under dir.
func Files(dir string) ([]string, error) {
	var files []string
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			files = append(files, path)
		}
		return err
	})
	return files, err
}

// Evict drops the synced files under dir from the page cache.
func Evict(dir string) error {
	files, err := Files(dir)
	for _, path := range files {
		err = errors.Join(err, withFile(path, func(f *os.File) error {
			return unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_DONTNEED)
		}))
	}
	return err
}

// Sync makes a file or a directory durable.
func Sync(path string) error { return withFile(path, (*os.File).Sync) }

func withFile(path string, use func(*os.File) error) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(use(f), f.Close())
}

// CPU returns the processor time of all threads so far, user and system.
func CPU() (time.Duration, error) { return readClock(unix.CLOCK_PROCESS_CPUTIME_ID) }

// ThreadCPU is like [CPU], but counts only the calling thread.
func ThreadCPU() (time.Duration, error) { return readClock(unix.CLOCK_THREAD_CPUTIME_ID) }

func readClock(id int32) (time.Duration, error) {
	var t unix.Timespec
	err := unix.ClockGettime(id, &t)
	return time.Duration(t.Nano()), err
}

// BytesRead returns how many bytes the process has read through read calls so far. Unlike a count
// at the device, it includes network file systems, and it counts data twice if two ranks read it.
func BytesRead() (int64, error) { return counter("/proc/self/io", "rchar:") }

// ExtraMemory runs work, samples the process's proportional set size meanwhile, and returns its
// largest rise in bytes. That measure divides shared pages among the processes that use them.
func ExtraMemory(work func() error) (int64, error) {
	pss := func() (int64, error) { return counter("/proc/self/smaps_rollup", "\nPss:") }
	debug.FreeOSMemory()
	base, sampleErr := pss()
	peak := base
	done, sampled := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(sampled)
		for last := false; !last && sampleErr == nil; {
			select {
			case <-done:
				last = true
			case <-time.After(5 * time.Millisecond):
			}
			var now int64
			now, sampleErr = pss()
			peak = max(peak, now)
		}
	}()
	err := work()
	close(done)
	<-sampled
	return (peak - base) << 10, errors.Join(err, sampleErr)
}

// counter returns the number that follows label in a file.
func counter(path, label string) (n int64, err error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return 0, err
	}
	_, rest, _ := bytes.Cut(text, []byte(label))
	if _, err := fmt.Fscan(bytes.NewReader(rest), &n); err != nil {
		return 0, fmt.Errorf("%s: %q: %w", path, label, err)
	}
	return n, nil
}
