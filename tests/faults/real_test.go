package faults

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/testing/faultfs"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/internal/testing/testkit"
	"github.com/ckpt-go/ckpt/internal/vfs"
	"github.com/ckpt-go/ckpt/mpi"
)

// A shortage is a real resource that a save runs out of.
type shortage struct {
	Kind   string // a key of squeezes
	Root   string
	Host   string // the file system beneath Root's device
	Cells  int
	Causes []syscall.Errno // one of which each error must match
	Stride int             // between the amounts that are tried
}

// squeezes leave a job so much of a resource, and return what gives the rest back.
var squeezes = map[string]func(r *mpitest.Rank, s shortage, left int) (relieve func()){
	"bytes": func(r *mpitest.Rank, s shortage, left int) func() { return ballast(r, s.Root, left) },
	"inodes": func(r *mpitest.Rank, s shortage, left int) func() {
		dir := filepath.Join(s.Root, "ballast")
		testkit.Once(r, func() {
			r.Check(os.Mkdir(dir, 0o700))
			n := 0
			for os.Mkdir(filepath.Join(dir, fmt.Sprint(n)), 0o700) == nil {
				n++
			}
			for i := range left {
				r.Check(os.Remove(filepath.Join(dir, fmt.Sprint(i))))
			}
		})
		return func() { testkit.Once(r, func() { r.Check(os.RemoveAll(dir)) }) }
	},
	// The file system has room and its device has none, so only writeback fails.
	"device": func(r *mpitest.Rank, s shortage, left int) func() {
		testkit.Once(r, func() {
			_ = command("sync", "-f", s.Root) // frees blocks, and reports the last round's failure
			r.Check(command("/sbin/fstrim", s.Root))
		})
		return ballast(r, s.Host, left)
	},
	"file size": func(r *mpitest.Rank, _ shortage, left int) func() { return limitFileSize(r, left) },
}

func ballast(r *mpitest.Rank, dir string, left int) (remove func()) {
	path := filepath.Join(dir, "ballast")
	testkit.Once(r, func() {
		f, err := os.Create(path)
		r.Check(err)
		size := 0
		for _, block := range [][]byte{make([]byte, 1<<20), make([]byte, vfs.PageSize)} {
			for n := 1; n > 0; size += n {
				n, _ = f.Write(block) // until the disk is full
			}
		}
		r.Check(errors.Join(f.Truncate(int64(size-left)), f.Sync(), f.Close()))
	})
	return func() { testkit.Once(r, func() { r.Check(errors.Join(os.Remove(path), command("sync", "-f", dir))) }) }
}

func limitFileSize(r *mpitest.Rank, size int) (lift func()) {
	var limit unix.Rlimit
	r.Check(unix.Getrlimit(unix.RLIMIT_FSIZE, &limit))
	r.Check(unix.Setrlimit(unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: uint64(size), Max: limit.Max}))
	return func() { r.Check(unix.Setrlimit(unix.RLIMIT_FSIZE, &limit)) }
}

// runShort gives a save more and more of a resource, from none until it succeeds.
var runShort = mpitest.Define("shortage", func(r *mpitest.Rank, p shortage) {
	s := newState(r.World, p.Cells)
	for _, v := range variants() {
		dir, opts := filepath.Join(p.Root, v.String()), v.Options()
		store := testkit.Open(r, dir, opts)
		r.Check(v.Save(store, 1, s.at(1)...))
		for left := 0; ; left += p.Stride {
			relieve := squeezes[p.Kind](r, p, left)
			err := v.Save(store, 2, s.at(2)...)
			relieve()
			if !anyRank(r, err != nil) {
				// ext4 may reuse blocks that it freed too late for the trim.
				if left == 0 && p.Kind != "device" {
					r.Fatalf("%v: a save needed no %s", v, p.Kind)
				}
				break
			}
			testkit.SameError(r, r.World, err, nil, dir)
			if !slices.ContainsFunc(p.Causes, func(cause syscall.Errno) bool { return errors.Is(err, cause) }) {
				r.Fatalf("%v with %d left: the error hides its cause: %v", v, left, err)
			}
			r.Report(err.Error())
			s.holds(r, dir, 1)
			testkit.Once(r, func() { r.Check(tidy(dir, opts)) })
		}
		s.holds(r, dir, 2)
		r.Check(errors.Join(v.Save(store, 3, s.at(3)...), store.Close()))
		s.holds(r, dir, 3)
		testkit.Once(r, func() { r.Check(errors.Join(tidy(dir, opts), os.RemoveAll(dir))) })
	}
})

// run returns the errors of the saves that failed.
func (s shortage) run(t *testing.T) []string {
	if !*exhaustive {
		s.Stride *= 8
	}
	failures := mpitest.ReportsOf[string](t, runShort.Run(t, patient(threeRanks), s), 0)
	t.Logf("%d saves failed cleanly", len(failures))
	return failures
}

var noSpace = []syscall.Errno{syscall.ENOSPC}

func TestFullDisk(t *testing.T) {
	mpitest.Large(t)
	const cells, stride = 30_000, 8 << 10
	t.Run("tmpfs", func(t *testing.T) {
		mpitest.Slow(t)
		shortage{Kind: "bytes", Causes: noSpace, Root: newTmpfs(t, "size=3m"), Cells: cells, Stride: stride}.run(t)
	})
	t.Run("tmpfs, written through mappings", func(t *testing.T) {
		mpitest.Slow(t)
		shortage{Kind: "bytes", Causes: noSpace, Root: newTmpfs(t, "size=24m"), Cells: 600_000, Stride: 32 * stride}.run(t)
	})
	t.Run("ext4", func(t *testing.T) {
		mpitest.Slow(t)
		shortage{Kind: "bytes", Causes: noSpace, Root: newVolume(t, 12, "extent").dir, Cells: cells, Stride: stride}.run(t)
	})
	// As on NFS 3 and on Lustre over ZFS, the writes themselves then meet the full disk.
	t.Run("without fallocate", func(t *testing.T) {
		shortage{Kind: "bytes", Causes: noSpace, Root: newVolume(t, 12, "^extent,^64bit").dir, Cells: cells, Stride: stride}.run(t)
	})
}

func TestNoInodes(t *testing.T) {
	mpitest.Large(t)
	mpitest.Slow(t)
	root := newTmpfs(t, "nr_inodes=64")
	runShort.Run(t, threeRanks, shortage{Kind: "inodes", Causes: noSpace, Root: root, Cells: smallState, Stride: 1})
}

func TestFileSizeLimit(t *testing.T) {
	mpitest.Large(t)
	shortage{Kind: "file size", Causes: []syscall.Errno{syscall.EFBIG}, Root: t.TempDir(), Cells: 30_000, Stride: 8 << 10}.run(t)
}

func TestErrorOnlyAtFsync(t *testing.T) {
	mpitest.Large(t)
	mpitest.Slow(t)
	v := newVolume(t, 12, "extent")
	failures := shortage{Kind: "device", Causes: append(noSpace, syscall.EIO), Root: v.dir, Host: v.host, Cells: 30_000, Stride: 16 << 10}.run(t)
	if !slices.ContainsFunc(failures, func(err string) bool { return strings.Contains(err, ": sync ") }) {
		t.Errorf("no fsync failed: %q", failures)
	}
}

// A refusal is a limit on the file size of one leader, set once its space is reserved.
type refusal struct {
	Root    string
	Cells   int
	Victims []int
	Hints   map[string]string
	// OnlyMPI lifts the limit before the library writes or syncs the file itself, so
	// that only MPI's result and the read-back can tell.
	OnlyMPI bool
}

var refuseWrite = mpitest.Define("refuse write", func(r *mpitest.Rank, p refusal) {
	var mu sync.Mutex
	armed, lift := false, func() {}
	vfs.Default = faultfs.Wrap(vfs.OS{}, func(op *faultfs.Op, run func() error) error {
		mu.Lock()
		defer mu.Unlock()
		if p.OnlyMPI && (op.Kind == faultfs.Write || op.Kind == faultfs.Sync) {
			lift()
		}
		err := run()
		if armed && op.Kind == faultfs.Allocate && op.Size != 1 { // one byte is only a probe
			armed, lift = false, limitFileSize(r, 64<<10)
		}
		return err
	})
	s := newState(r.World, p.Cells)
	store := testkit.Open(r, p.Root, ckpt.Options{Layout: ckpt.LayoutShared, Collective: ckpt.On, Compress: ckpt.CompressNone, Keep: 1, Buffer: 1 << 20, Hints: p.Hints})
	r.Check(store.Save(1, s.at(1)...))
	for _, victim := range p.Victims {
		mu.Lock()
		armed = r.World.Rank() == victim
		mu.Unlock()
		err := store.Save(2, s.at(2)...)
		lift()
		testkit.SameError(r, r.World, err, nil, p.Root)
		hidden := p.OnlyMPI && strings.HasPrefix(mpi.Library(), "Open MPI v4") && cmp.Or(os.Getenv("OMPI_MCA_io"), "ompio") == "ompio"
		if hidden && !strings.Contains(err.Error(), "reported success but lost data") {
			r.Fatalf("the read-back was not what found the loss: %v", err)
		}
		s.holds(r, p.Root, 1)
	}
	r.Check(errors.Join(store.Save(3, s.at(3)...), store.Close()))
	s.holds(r, p.Root, 3)
})

// TestFailedWriteHangsNobody fails the write of each leader in turn. With three
// or more, Open MPI would let one write for the others, who never hear of its failure.
func TestFailedWriteHangsNobody(t *testing.T) {
	for name, env := range map[string][]string{"default": nil, "vulcan chosen": {"OMPI_MCA_fcoll=vulcan"}} {
		t.Run(name, func(t *testing.T) {
			cluster := mpitest.Cluster{Nodes: []int{1, 1, 1}, Env: env, Timeout: time.Minute}
			refuseWrite.Run(t, cluster, refusal{Root: t.TempDir(), Cells: 1_000_000, Victims: []int{0, 1, 2}})
		})
	}
}

// TestCollectiveWriteLosesData provokes the write that Open MPI 4's own MPI-IO
// reports as a success. Other implementations report the error themselves.
func TestCollectiveWriteLosesData(t *testing.T) {
	// These let rank 0 write for all, except in Open MPI 5, where its failure would
	// hang the others. Open MPI 4 takes "false" for true.
	hints := map[string]string{"cb_nodes": "1", "romio_cb_write": "enable", "collective_buffering": "false"}
	cluster := mpitest.Cluster{Ranks: 3, Timeout: time.Minute, Env: []string{"CKPT_GROUP_SIZE=1"}}
	// This size leaves no gap between the extents, with which Open MPI would hang instead.
	refuseWrite.Run(t, cluster, refusal{Root: t.TempDir(), Cells: 44_000, Victims: []int{0}, Hints: hints, OnlyMPI: true})
}

// TestPowerCut shuts ext4 down, without its journal, under a job that saves in
// every way.
func TestPowerCut(t *testing.T) {
	mpitest.Large(t)
	mpitest.Slow(t)
	v := newVolume(t, 256, "extent")
	rng := rand.New(rand.NewPCG(*seed, 2))
	c := newCampaign(v.dir, variants()...)
	for range max(60/oneIn(20), 1) {
		job := survivor.Start(t, threeRanks, *c)
		job.WaitLine("saving")
		time.Sleep(time.Duration(rng.Int64N(int64(600 * time.Millisecond))))
		job.Kill()
		c.bury(t, job, 3)
		canary := filepath.Join(v.dir, "canary")
		check(t, os.WriteFile(canary, []byte("unsynced"), 0o600))
		v.cutPower()
		if data, _ := os.ReadFile(canary); string(data) == "unsynced" {
			t.Fatal("the power cut lost nothing")
		}
	}
	c.finish(t, mpitest.Cluster{Ranks: 2})
}

type stall struct {
	Dir, Resume string
	Layout      ckpt.Layout
	After       faultfs.Kind // the operation on the data file after which leaders wait for Resume
}

var stalling = mpitest.Define("stalling", func(r *mpitest.Rank, p stall) {
	vfs.Default = faultfs.Wrap(vfs.OS{}, func(op *faultfs.Op, run func() error) error {
		err := run()
		// An allocation of one byte only asks whether the file system can reserve.
		if op.Kind == p.After && op.Size != 1 && strings.HasSuffix(op.Path, ".dat") {
			fmt.Println("paused")
			for len(testkit.Glob(p.Resume)) == 0 {
				time.Sleep(time.Millisecond)
			}
		}
		return err
	})
	s := newState(r.World, smallState)
	store := testkit.Open(r, p.Dir, ckpt.Options{Layout: p.Layout, Collective: ckpt.On, Compress: ckpt.CompressNone, Watchdog: 100 * time.Millisecond})
	r.Check(errors.Join(store.Save(1, s.at(1)...), store.Close()))
	s.holds(r, p.Dir, 1)
})

// TestStalledDisk freezes the disk under a save. The watchdog must name the node
// and the operation, and the save must end well once the disk is back.
func TestStalledDisk(t *testing.T) {
	mpitest.Large(t)
	mpitest.NeedNodes(t)
	v := newVolume(t, 12, "extent")
	for want, p := range map[string]stall{
		"node=n2 rank=2 op=write":                 {Layout: ckpt.LayoutNode, After: faultfs.Create},
		"node=n1 rank=0 op=MPI_File_write_at_all": {Layout: ckpt.LayoutShared, After: faultfs.Allocate},
	} {
		p.Dir, p.Resume = filepath.Join(v.dir, string(p.Layout)), filepath.Join(t.TempDir(), "resume")
		job := stalling.Start(t, mpitest.Cluster{Nodes: []int{2, 1}, Timeout: 30 * time.Second}, p)
		job.WaitLine("paused")
		job.WaitLine("paused")
		v.whileFrozen(func() {
			check(t, os.WriteFile(p.Resume, nil, 0o600))
			if line := job.WaitLine(want); !strings.Contains(line, p.Dir) {
				t.Errorf("the report does not name the file: %s", line)
			}
		})
		if out, err := job.Wait(); err != nil {
			t.Fatalf("%v\n%s", err, out.Output)
		}
	}
}
