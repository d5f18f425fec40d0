//go:build !race

// The pass for races has no server, and is spared compiling its client.

package tests

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/internal/testing/s3test"
	"github.com/ckpt-go/ckpt/internal/testing/testkit"
	"github.com/ckpt-go/ckpt/internal/tier"
	"github.com/ckpt-go/ckpt/internal/tier/directory"
	"github.com/ckpt-go/ckpt/internal/vfs"
	"github.com/ckpt-go/ckpt/mpi"
)

type bucketParams struct {
	URL, Log string
	Resumes  bool // what an earlier job has saved
}

// A bucketUse is one use of the library, in a store of its own. It saves or, in the next job, resumes.
type bucketUse func(r *mpitest.Rank, p bucketParams, opts ckpt.Options)

var bucketJob = mpitest.Define("bucket", func(r *mpitest.Rank, p bucketParams) {
	for i, use := range []bucketUse{useRetention, useTolerance, useHalt, useFiles, useAppended, useRefused} {
		var log testkit.Log
		use(r, bucketParams{fmt.Sprint(p.URL, "/", i), p.Log, p.Resumes}, ckpt.Options{Logger: log.Logger()})
		if strings.Count(log.String(), "level=WARN") > strings.Count(log.String(), "saved within a tolerance") {
			r.Fatalf("use %d has logged %s", i, log.String())
		}
	}
})

func TestJobsInABucketResumeOnOtherNodes(t *testing.T) {
	for _, plain := range []bool{false, true} {
		p := bucketParams{URL: s3test.URL(t), Log: filepath.Join(t.TempDir(), "log")}
		bucketJob.Run(t, mpitest.Cluster{Nodes: []int{2, 1}, PlainInit: plain}, p)
		p.Resumes = true
		bucketJob.Run(t, mpitest.Cluster{Nodes: []int{1, 1, 2}, PlainInit: !plain}, p)
		if os.Getenv("TESTKIT_MODES") != "all" {
			return
		}
	}
}

func bucketStore(url string) directory.Store { return directory.Store{FS: vfs.Default, Dir: url} }

func wantListed(r *mpitest.Rank, url string, want ...int) {
	r.Helper()
	if got, err := bucketStore(url).List(); err != nil || !slices.Equal(got, want) {
		r.Fatalf("the store lists %v, %v; want %v", got, err, want)
	}
}

// useRetention saves incrementally and compressed in the background, with a pin and milestones.
func useRetention(r *mpitest.Rank, p bucketParams, opts ckpt.Options) {
	u, fixed := testkit.SplitField("u", r.World, 40, 50, 60), testkit.SplitField("fixed", r.World, 300, 400)
	if p.Resumes {
		for _, step := range []int{2, 5, 7} {
			opts.ReadOnly, opts.RestoreStep = true, &step
			s := testkit.Open(r, p.URL, opts)
			clear(fixed.Data)
			_, err := s.Restore(u.Var(), fixed.Var())
			r.Check(errors.Join(err, u.Check(step), fixed.Check(0), s.Close()))
		}
		return
	}
	opts.Incremental, opts.FullEvery, opts.Compress, opts.Keep, opts.Milestone = ckpt.On, 3, ckpt.CompressZstd, 1, ckpt.Interval{Steps: 5}
	s := testkit.Open(r, p.URL, opts)
	for step := 1; step <= 7; step++ {
		r.Check(errors.Join(s.SaveAsync(step, u.At(step).Var(), fixed.At(0).Var()), s.Wait()))
		if stats := s.Stats(); stats.Stored >= stats.Bytes || (stats.Written < stats.Stored) != (step%3 != 1) {
			r.Fatalf("step %d: %+v", step, stats)
		}
		if step == 2 {
			testkit.Once(r, func() { r.Check(tier.Pin(bucketStore(p.URL), 2, "")) })
		}
	}
	r.Check(s.Close())
	wantListed(r, p.URL, 7, 6, 5, 2)
}

func useTolerance(r *mpitest.Rank, p bucketParams, opts ckpt.Options) {
	const bound = 0.25
	s, u := testkit.Open(r, p.URL, opts), testkit.SplitField("u", r.World, 100, 100)
	if !p.Resumes {
		r.Check(s.Save(1, u.At(1).Var().Tolerance(bound)))
	}
	clear(u.Data)
	_, err := s.Restore(u.Var())
	r.Check(errors.Join(err, s.Close()))
	testkit.Indexes(u.Shape, u.Box, func(local, global int) {
		if want := testkit.Cell(global, 1); math.Abs(u.Data[local]-want) > bound {
			r.Fatalf("cell %d is %v, not %v", global, u.Data[local], want)
		}
	})
	if u.Check(1) == nil {
		r.Fatalf("nothing was rounded")
	}
}

// useHalt ticks until it is asked to halt. The next job finds that in the history.
func useHalt(r *mpitest.Rank, p bucketParams, opts ckpt.Options) {
	opts.Interval.Steps = 2
	s, u := testkit.Open(r, p.URL, opts), testkit.SplitField("u", r.World, 30, 30)
	if p.Resumes {
		history, err := bucketStore(p.URL).History()
		if err != nil || len(history) < 3 || history[0].Step != 2 || history[1].Step != 4 || tier.HaltRequested(bucketStore(p.URL)) {
			r.Fatalf("the history is %+v, or the request to halt is left: %v", history, err)
		}
		r.Check(errors.Join(r.World.Barrier(), u.Restores(s, history[len(history)-1].Step), s.Close()))
		return
	}
	for step, stop := 1, false; !stop; step++ {
		if step == 5 && r.World.Rank() == 2 {
			r.Check(tier.RequestHalt(bucketStore(p.URL)))
		}
		time.Sleep(50 * time.Millisecond)
		var err error
		stop, err = s.Tick(step, u.At(step).Var())
		r.Check(err)
	}
	if s.Stopped() != ckpt.StopHalt {
		r.Fatalf("it has stopped because of %v", s.Stopped())
	}
	r.Check(s.Close())
}

func useFiles(r *mpitest.Rank, p bucketParams, opts ckpt.Options) {
	s := testkit.Open(r, p.URL, opts)
	if p.Resumes {
		old := r.World.Rank() % 3
		restoreFiles(r, s, 1, []int{old}, old)
	} else {
		r.Check(s.SaveFiles(1, writeFiles(r.World.Rank(), 1)))
	}
	r.Check(s.Close())
}

func useAppended(r *mpitest.Rank, p bucketParams, opts ckpt.Options) {
	var f *os.File
	last := r.World.Rank() == r.World.Size()-1
	write := func(text string) {
		if last {
			_, err := f.WriteString(text)
			r.Check(err)
		}
	}
	if last {
		var err error
		f, err = os.OpenFile(p.Log, os.O_WRONLY|os.O_CREATE, 0o600)
		r.Check(err)
		defer func() { r.Check(f.Close()) }()
	}
	s := testkit.Open(r, p.URL, opts)
	if !p.Resumes {
		write("saved")
		r.Check(errors.Join(s.Save(1, ckpt.Appended("log", f)), s.Close()))
		return
	}
	_, err := s.Restore(ckpt.Appended("log", f))
	r.Check(errors.Join(err, s.Close()))
	write(" and resumed")
	if got, err := os.ReadFile(p.Log); last && string(got) != "saved and resumed" {
		r.Fatalf("the log holds %q: %v", got, err)
	}
}

func useRefused(r *mpitest.Rank, p bucketParams, opts ckpt.Options) {
	for _, refused := range []struct {
		name string
		opts ckpt.Options
	}{
		{"CKPT_LAYOUT=shared", ckpt.Options{Layout: ckpt.LayoutShared}},
		{"CKPT_LAYOUT=hdf5", ckpt.Options{Layout: ckpt.LayoutHDF5}},
		{"CKPT_COLLECTIVE", ckpt.Options{Collective: ckpt.On}},
		{"CKPT_STRIPE_SIZE", ckpt.Options{StripeSize: 64 << 10}},
		{"CKPT_STRIPE_COUNT", ckpt.Options{StripeCount: 3}},
		{"CKPT_HINTS", ckpt.Options{Hints: map[string]string{"cb_nodes": "1"}}},
	} {
		_, err := ckpt.Open(p.URL, refused.opts)
		testkit.SameError(r, r.World, err, errors.ErrUnsupported, refused.name)
	}
	if names, err := bucketStore(p.URL).Names(); err != nil || len(names) > 0 && !p.Resumes {
		r.Fatalf("refused jobs have left %q: %v", names, err)
	}
	r.Check(r.World.Barrier())
	// These ask for nothing that a bucket lacks.
	opts.Layout, opts.Collective, opts.StripeCount, opts.Direct, opts.GroupSize = ckpt.LayoutNode, ckpt.Off, ckpt.Never, ckpt.Off, 1
	opts.Fresh = true
	testkit.OnFirst(r, 2, func(comm *mpi.Comm) {
		opts.Comm = comm
		s, u := testkit.Open(r, p.URL, opts), testkit.SplitField("u", comm, 50)
		r.Check(errors.Join(s.Save(1, u.At(1).Var()), u.Restores(s, 1), s.Close()))
	})
}

// bucketTierJob restores a step, unless that is 0, and saves some more. Only the first of those is flushed.
var bucketTierJob = mpitest.Define("bucket with a tier", func(r *mpitest.Rank, p tierParams) {
	s, u := testkit.Open(r, p.Dir, tiered(new(testkit.Log), p.Scheme)), testkit.SplitField("u", r.World, 50, 60, 70)
	if p.Want > 0 {
		r.Check(u.Restores(s, p.Want))
	}
	for i, step := range p.Saves {
		r.Check(errors.Join(s.SaveAsync(step, u.At(step).Var()), s.Wait()))
		if s.Stats().Tier != ownDisk {
			r.Fatalf("step %d went to %s", step, s.Stats().Tier)
		}
		if i == 0 {
			r.Check(s.Flush())
		}
	}
	testkit.Once(r, func() { r.Logf("ready to die") })
	time.Sleep(time.Minute)
})

func TestLocalTierFlushesToABucket(t *testing.T) {
	url, disks := s3test.URL(t), t.TempDir()
	liveAndDie := func(nodes []int, want int, saves ...int) {
		job := bucketTierJob.Start(t, mpitest.Cluster{Nodes: nodes, Disks: disks, PlainInit: want == 2}, tierParams{url, "xor", want, saves})
		job.WaitLine("ready to die")
		job.Kill()
		s3test.Put(t, vfs.Join(url, directory.LockName), nil) // instead of waiting for the lease to run out
	}
	liveAndDie([]int{2, 1, 1}, 0, 1, 2)
	must(t, os.RemoveAll(filepath.Join(disks, "n1")))
	liveAndDie([]int{1, 1, 1}, 2, 3, 4)
	disks = t.TempDir() // All nodes are new.
	liveAndDie([]int{1, 1}, 3, 5)
	must(t, wholeField(50, 60, 70).Restores(openAlone(t, url, ckpt.Options{ReadOnly: true}), 5))
}
