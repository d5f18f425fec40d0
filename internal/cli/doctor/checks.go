package doctor

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/ckpt-go/ckpt/internal/scratch"
	"github.com/ckpt-go/ckpt/internal/tier/directory"
	"github.com/ckpt-go/ckpt/internal/tier/nodelocal"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

const (
	// By default, a store holds this many checkpoints while it saves.
	mainCopies, localCopies = 3, 2
	// Go's heap grows to this many times the state, and a full ring needs this many times to spare.
	heapStates, ringStates = 2, 2
	// shmPerRank is what MPI's transport within a node takes, with some to spare.
	shmPerRank = 8 << 20
	// trials is how often a speed is measured. The best counts.
	trials = 3
)

func (n *notes) add(level Level, format string, args ...any) {
	n.findings = append(n.findings, Finding{Level: level, Text: fmt.Sprintf(format, args...)})
}

// time records the speed at which move handles so many bytes.
func (n *notes) time(bytes int, move func() error) error {
	for range trials {
		start := time.Now()
		if err := move(); err != nil {
			return err
		}
		n.speed = max(n.speed, float64(bytes)/max(time.Since(start), 1).Seconds())
	}
	return nil
}

// cannot describes a failure without the probe's path, so that all nodes word it alike.
func cannot(verb, dir string, err error) error {
	if err == nil {
		return nil
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		err = errno
	}
	return fmt.Errorf("cannot %s %s: %w", verb, dir, err)
}

func unlessExists(err error) error {
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}

// writeMarker writes the caller's rank to a file, unless another node has. Nodes that
// then read the same rank there share the directory. An exclusive creation asks
// the server, where a look-up might get a stale answer from a cache.
func (e *exam) writeMarker(*notes) error {
	err := unlessExists(e.FS.Mkdir(e.ownMain()))
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s does not exist, or is not mounted", e.Dir)
	}
	if err == nil {
		err = unlessExists(vfs.WriteFile(e.FS, filepath.Join(e.ownMain(), "first"), []byte(strconv.Itoa(e.rank))))
	}
	return cannot("write to", e.Dir, err)
}

func (e *exam) readMarker(n *notes) error {
	first, err := vfs.ReadFile(e.FS, filepath.Join(e.ownMain(), "first"), 32)
	n.view = string(first)
	return cannot("read from", e.Dir, err)
}

func (e *exam) enterTier(tier string) (err error) {
	os.Expand(tier, func(name string) string {
		if os.Getenv(name) == "" {
			err = fmt.Errorf("%s uses $%s, which is not set", tier, name)
		}
		return ""
	})
	if err != nil {
		return err
	}
	return cannot("write to", tier, unlessExists(e.FS.Mkdir(e.ownIn(tier))))
}

// room checks that dir can take so many times a rank's state, and the probe.
func (e *exam) room(dir string, states int64) func(*notes) error {
	return func(n *notes) error {
		free, inMemory, err := vfs.Space(dir)
		need := max(float64(states)*float64(e.Size), float64(e.Probe))
		// The last save must find room for its file and its rings.
		beside := float64(e.memory.Node) - (heapStates+1)*float64(e.Ranks)*float64(e.Size)
		switch {
		case err != nil:
		case float64(free) < need:
			n.add(Failure, "%s has %s free, and needs %s", dir, size(free), size(int64(min(need, 1<<62))))
		case inMemory && beside < need:
			n.add(Failure, "%s lies in memory, of which heaps and rings leave %s, and needs %s", dir, size(int64(max(beside, 0))), size(int64(min(need, 1<<62))))
		}
		return err
	}
}

// write times durable writes to a file in own, which is in dir, and tries direct I/O there.
func (e *exam) write(dir, own string) func(*notes) error {
	return func(n *notes) error {
		data := vfs.AlignedBuffer(int(vfs.RoundUp(e.Probe, vfs.PageSize)))
		_, _ = rand.Read(data) // zeros would flatter a file system that compresses
		path := filepath.Join(own, fmt.Sprint("probe-", e.rank))
		f, err := e.FS.Open(path, vfs.Create|vfs.Direct)
		if err != nil {
			return cannot("write to", dir, err)
		}
		err = n.time(len(data), func() error { return cmp.Or(vfs.WriteFull(f, data, 0), f.Sync()) })
		if err = cmp.Or(err, f.Close()); err == nil {
			if err := writeDirect(path, data[:vfs.PageSize]); err != nil {
				n.add(Warning, "%v; saves will pass through the page cache", cannot("use direct I/O in", dir, err))
			}
		}
		return cannot("write to", dir, cmp.Or(err, e.FS.Remove(path)))
	}
}

// writeDirect tries direct I/O. It bypasses vfs, which would hide a refusal.
func writeDirect(path string, page []byte) error {
	f, err := os.OpenFile(path, os.O_WRONLY|syscall.O_DIRECT, 0)
	if err != nil {
		return err
	}
	_, err = f.Write(page)
	return errors.Join(err, f.Close())
}

func (e *exam) checkThreads(n *notes) error {
	if !e.Threaded {
		n.add(Warning, "MPI_THREAD_MULTIPLE is not granted, so a background save commits only at the next call")
	}
	return nil
}

// checkMemory counts on a program that keeps its state in Go's heap, which by
// default grows to twice that.
func (e *exam) checkMemory(n *notes) error {
	switch free := max(e.memory.Free, 0); {
	case free < e.Size:
		n.add(Failure, "%s is free for each rank, less than its state of %s", size(free), size(e.Size))
	case free/heapStates < e.Size:
		n.add(Warning, "%s is free for each rank, and Go's heap may grow to twice its state; set GOMEMLIMIT", size(free))
	case e.memory.Rank/(heapStates+ringStates) < e.Size:
		n.add(Warning, "%s is free for each rank, too little for its heap and a copy of its state; background saves will stall longer", size(free))
	}
	src, dst := make([]byte, e.Probe), make([]byte, e.Probe)
	copy(src, dst) // the first touch of a page is slow
	return n.time(len(src), func() error { copy(dst, src); return nil })
}

func (e *exam) checkSharedMemory(n *notes) error {
	free, _, err := vfs.Space(sharedMemory)
	if need := int64(e.Ranks) * shmPerRank; err == nil && free < need {
		n.add(Failure, "%s has %s free, and its ranks need %s", sharedMemory, size(free), size(need))
	}
	return err
}

// findAttempts reports unfinished checkpoints, and what killed benchmarks have left.
func (e *exam) findAttempts(n *notes) error {
	names, err := e.FS.ReadDir(e.Dir)
	for _, name := range names {
		path := filepath.Join(e.Dir, name)
		entry, ok := directory.ParseName(name)
		switch {
		case ok && (entry.State == directory.Partial || entry.State == directory.Pruned):
			n.add(Warning, "%s (%s) is unfinished; unless a job is writing it, the next one clears it", path, size(usage(path)))
		case strings.HasPrefix(name, "ckbench-") && name != e.own:
			n.add(Warning, "%s (%s) may be left from a killed benchmark", path, size(usage(path)))
		}
	}
	return cannot("list", e.Dir, err)
}

// findPieces reports what the user's other stores and jobs hold in a tier.
func (e *exam) findPieces(dir string) func(*notes) error {
	// A check of the tier must not hang on the main directory, so this has its own.
	identity := make(chan string, 1)
	e.check("directory", e.Dir, func(*notes) error {
		id, _ := directory.Store{FS: e.FS, Dir: e.Dir}.Identity() // without it, all pieces are reported
		identity <- id
		return nil
	})
	pieces := nodelocal.RootPrefix()
	own := pieces
	if len(identity) > 0 {
		own += <-identity
	}
	return func(n *notes) error {
		names, err := e.FS.ReadDir(dir)
		for _, name := range names {
			if name == own || !strings.HasPrefix(name, pieces) && !strings.HasPrefix(name, scratch.UserPrefix()) {
				continue
			}
			path := filepath.Join(dir, name)
			if bytes := usage(path); bytes > 0 {
				n.add(Warning, "%s (%s) belongs to another store or job; remove it if that has ended for good", path, size(bytes))
			}
		}
		return cannot("list", dir, err)
	}
}

// usage returns the bytes of the files that can be seen under path.
func usage(path string) (bytes int64) {
	_ = filepath.Walk(path, func(_ string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().IsRegular() {
			bytes += info.Size()
		}
		return nil
	})
	return bytes
}
