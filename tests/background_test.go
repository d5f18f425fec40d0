package tests

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/internal/testing/testkit"
	"github.com/ckpt-go/ckpt/internal/vfs"
	"github.com/ckpt-go/ckpt/mpi"
)

// hookFS calls a function before each large write of data.
type hookFS struct {
	vfs.FS
	hook *atomic.Pointer[func() error]
}

type hookFile struct {
	vfs.File
	hook *atomic.Pointer[func() error]
}

func (h hookFS) Open(path string, mode vfs.Mode) (vfs.File, error) {
	f, err := h.FS.Open(path, mode)
	return hookFile{f, h.hook}, err
}

func (h hookFile) Pwrite(p []byte, at int64) (int, error) {
	if hook := h.hook.Load(); hook != nil && len(p) > 16<<10 {
		if err := (*hook)(); err != nil {
			return 0, &os.PathError{Op: "write", Path: h.Name(), Err: err}
		}
	}
	return h.File.Pwrite(p, at)
}

func hookWrites() (set func(func() error)) {
	hook := new(atomic.Pointer[func() error])
	vfs.Default = hookFS{vfs.OS{}, hook}
	return func(f func() error) { hook.Store(&f) }
}

// eventually fails the job unless a condition comes true.
func eventually(r *mpitest.Rank, what string, condition func() bool) {
	r.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatalf("still waiting for %s", what)
		}
	}
}

var backgroundJob = inEveryMode("background", func(r *mpitest.Rank, m testkit.Mode, dir string) {
	if !m.Background || m.Layout == ckpt.LayoutHDF5 && m.Compress == ckpt.CompressZstd { // which may save in the foreground
		return
	}
	setHook, disk := hookWrites(), make(chan struct{})
	u := testkit.SplitField("u", r.World, 66, 64, 64) // in slabs, so that every leader writes
	s := testkit.Open(r, dir, m.Options())

	// The disk stands still, so SaveAsync can only have taken a snapshot.
	setHook(func() error { <-disk; return nil })
	r.Check(s.SaveAsync(1, u.At(1).Var()))
	clear(u.Data)
	if len(stepsIn(dir)) > 0 {
		r.Fatalf("committed before it was written")
	}
	r.Check(r.World.Barrier())
	close(disk)
	if mpi.ThreadMultiple() {
		eventually(r, "the checkpoint to commit by itself", func() bool { return len(stepsIn(dir)) == 1 })
	}
	r.Check(u.Restores(s, 1))

	// A failure on one node reaches every rank at the next call, whichever it is.
	for _, next := range []func() error{s.Wait, func() error { return s.Save(3, u.Var()) }, s.Close} {
		if r.World.Rank() == 2 {
			setHook(func() error { return syscall.ENOSPC })
		}
		r.Check(s.SaveAsync(2, u.At(2).Var()))
		testkit.SameError(r, r.World, next(), syscall.ENOSPC, "step 2", "rank 2", dir)
		restoresOn(r, 2, dir, 1, 66, 64, 64)
	}
})

func TestBackgroundSaves(t *testing.T) {
	for _, plain := range []bool{false, true} {
		backgroundJob.Run(t, mpitest.Cluster{Nodes: []int{2, 1}, PlainInit: plain}, t.TempDir())
	}
}

var incrementalJob = inEveryMode("incremental", func(r *mpitest.Rank, m testkit.Mode, dir string) {
	if m.Layout == ckpt.LayoutHDF5 {
		return
	}
	opts := m.Options()
	opts.Incremental, opts.FullEvery, opts.Logger = ckpt.On, 4, new(testkit.Log).Logger()
	s := testkit.Open(r, dir, opts)
	u, clock := testkit.SplitField("u", r.World, 96, 64, 64).At(0), 0
	// save changes one cell, and reports whether all was written.
	save := func(step int) (full bool) {
		r.Helper()
		clock = step
		r.Check(m.Save(s, step, u.Var(), ckpt.Value("clock", &clock)))
		stats := s.Stats()
		full = stats.Written == stats.Stored
		if !full && stats.Written > 8 {
			r.Fatalf("step %d wrote %d bytes", step, stats.Written)
		}
		return full
	}
	for step := range 10 {
		if full := save(step); full != (step%4 == 0) {
			r.Fatalf("step %d: full write is %v", step, full)
		}
		testkit.Once(r, func() {
			if step >= 4 && !holdsIndependentPair(r, dir) {
				r.Fatalf("after step %d, all of %v share files", step, stepsIn(dir))
			}
		})
	}

	// A directory stands alone.
	moved := dir + "-copy"
	testkit.Once(r, func() { r.Check(os.CopyFS(filepath.Join(moved, "ckpt-00000001"), os.DirFS(newest(dir)))) })
	other := testkit.Open(r, moved, ckpt.Options{})
	step, err := other.Restore(u.Var(), ckpt.Value("clock", &clock))
	r.Check(errors.Join(err, u.Check(0), other.Close()))
	if step != 9 || clock != 9 {
		r.Fatalf("the copy holds step %d and clock %d", step, clock)
	}

	// Damage to a shared file takes both checkpoints, and is not referred to again.
	testkit.Once(r, func() { r.Check(testkit.Flip(testkit.Glob(newest(dir), "*.9.dat")[0], 100)) })
	if step, err := s.Restore(u.Var()); step != 7 || errors.Join(err, u.Check(0)) != nil || !save(10) {
		r.Fatalf("fell back to step %d (%v), or the next save was not full", step, err)
	}
	// Nor is damage that another process has marked, or a file that has gone.
	testkit.Once(r, func() { r.Check(os.WriteFile(filepath.Join(newest(dir), "damaged.txt"), nil, 0o600)) })
	marked := save(11)
	testkit.Once(r, func() { r.Check(os.Remove(dataFiles(newest(dir))[0])) })
	if gone := save(12); !marked || !gone || save(13) {
		r.Fatalf("full write after a mark: %v; after a lost file: %v", marked, gone)
	}
	step, err = s.Restore(u.Var())
	r.Check(errors.Join(err, u.Check(0), s.Close()))
	if step != 13 {
		r.Fatalf("restored step %d", step)
	}
})

// holdsIndependentPair compares the files of the oldest and the newest checkpoint.
func holdsIndependentPair(r *mpitest.Rank, dir string) bool {
	for _, a := range dataFiles(testkit.Glob(dir, "ckpt-????????")[0]) {
		for _, b := range dataFiles(newest(dir)) {
			infoA, errA := os.Stat(a)
			infoB, errB := os.Stat(b)
			r.Check(errors.Join(errA, errB))
			if os.SameFile(infoA, infoB) {
				return false
			}
		}
	}
	return true
}

func TestIncrementalCheckpoints(t *testing.T) { incrementalJob.Run(t, twoNodes, t.TempDir()) }

type noLinksFS struct{ vfs.FS }

func (noLinksFS) Link(string, string) error { return syscall.EPERM }

func TestIncrementalWithoutHardLinksWritesInFull(t *testing.T) {
	vfs.Default = noLinksFS{vfs.OS{}}
	defer func() { vfs.Default = vfs.OS{} }()
	var log testkit.Log
	s, u := openAlone(t, t.TempDir(), ckpt.Options{Incremental: ckpt.On, Logger: log.Logger()}), wholeField(100_000).At(2)
	must(t, errors.Join(s.Save(1, u.Var()), s.Save(2, u.Var())))
	if stats := s.Stats(); stats.Written != stats.Stored || !strings.Contains(log.String(), "writing in full") {
		t.Errorf("got %+v and the log %q", stats, log.String())
	}
	must(t, u.Restores(s, 2))
}
