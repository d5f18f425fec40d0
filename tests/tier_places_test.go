package tests

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/testing/faultfs"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/internal/testing/testkit"
	"github.com/ckpt-go/ckpt/internal/vfs"
	"github.com/ckpt-go/ckpt/mpi"
)

// The tests in this file are of tiers that are not one private directory for each node.

func TestTwoTiersThatAreOneDirectory(t *testing.T) {
	tier, link, u := t.TempDir(), filepath.Join(t.TempDir(), "link"), wholeField(999)
	must(t, os.Symlink(tier, link))
	for _, second := range []string{tier, tier + "/.", link} {
		dir, opts := t.TempDir(), ckpt.Options{LocalDir: tier + ":" + second, FlushEvery: ckpt.Never}
		s := openAlone(t, dir, opts)
		saveSteps(t, s, u, 1, 2)
		if records := testkit.Glob(dir, "*.local"); len(records) != 1 {
			t.Errorf("one tier has the records %v", records)
		}
		must(t, errors.Join(u.Restores(s, 2), s.Close()))
	}
}

var halfAliasedJob = mpitest.Define("tiers that coincide on one node", func(r *mpitest.Rank, dir string) {
	r.Check(os.Setenv("SECOND", []string{"first", "second"}[r.World.Rank()]))
	opts, u := tiered(new(testkit.Log), "none"), testkit.SplitField("u", r.World, 999)
	opts.LocalDir = ownDisk + "/first:" + ownDisk + "/$SECOND"
	s := testkit.Open(r, dir, opts)
	r.Check(errors.Join(s.Save(1, u.At(1).Var()), s.Save(2, u.At(2).Var()), s.Wait(), u.Restores(s, 2), s.Close()))
})

func TestTiersThatAreOneDirectoryOnSomeNodes(t *testing.T) {
	halfAliasedJob.Run(t, mpitest.Cluster{Nodes: []int{1, 1}, Disks: t.TempDir()}, t.TempDir())
}

var burstBufferJob = mpitest.Define("burst buffers", func(r *mpitest.Rank, root string) {
	u, all := unevenField(r), filepath.Join(root, "all")
	// Hosts are dealt to sets in turn, so the nodes that share a buffer would be partners.
	r.Check(os.Setenv("BUFFER", filepath.Join(root, fmt.Sprint("buffer", r.World.Rank()%2))))
	for i, c := range []struct{ tiers, scheme, lost string }{
		{all, "none", ""},
		{"$BUFFER", "partner", filepath.Join(root, "buffer0")},
		{"$BUFFER", "xor", filepath.Join(root, "buffer1")},
		{ownDisk + ":" + all, "xor", ownDisk},
		{all + ":" + ownDisk, "none", all},
	} {
		var log testkit.Log
		dir, opts := filepath.Join(root, fmt.Sprint("store", i)), tiered(&log, c.scheme)
		opts.LocalDir = c.tiers
		s := testkit.Open(r, dir, opts)
		for step := range 4 {
			r.Check(s.SaveAsync(step, u.At(step).Var()))
		}
		if r.Check(s.Wait()); s.Stats().Tier == "main" || strings.Contains(log.String(), "level=WARN") {
			r.Fatalf("%v: the save went to %s: %s", c, s.Stats().Tier, log.String())
		}
		closeUnflushed(r, s, dir)
		if c.lost == ownDisk {
			wipe(r, 0b1111)
		} else {
			testkit.Once(r, func() { r.Check(os.RemoveAll(c.lost)) })
		}
		s = testkit.Open(r, dir, opts)
		r.Check(errors.Join(u.Restores(s, 3), s.Save(4, u.At(4).Var()), u.Restores(s, 4), s.Close()))
	}
	opts := tiered(new(testkit.Log), "xor")
	opts.LocalDir = all
	_, err := ckpt.Open(filepath.Join(root, "refused"), opts)
	testkit.SameError(r, r.World, err, nil, "different failure domains", "share the directory")

	// A later tier that a whole set shares cannot keep the scheme's promise by itself.
	opts.LocalDir = "/proc/unusable:" + all
	s := testkit.Open(r, filepath.Join(root, "spilled"), opts)
	if r.Check(s.Save(1, u.At(1).Var())); s.Stats().Tier != "main" {
		r.Errorf("the save went to %s", s.Stats().Tier)
	}
	r.Check(s.Close())
})

func TestTierThatNodesShare(t *testing.T) {
	burstBufferJob.Run(t, mpitest.Cluster{Nodes: []int{1, 1, 1, 1}, Disks: t.TempDir()}, t.TempDir())
}

var largeFilesJob = mpitest.Define("files larger than the tier", func(r *mpitest.Rank, root string) {
	data := bytes.Repeat([]byte{byte(1 + r.World.Rank())}, (1+20*r.World.Rank())<<20)
	r.Check(os.Setenv("TMPDIR", "/dev/shm"))
	for i, tiers := range []string{"/dev/shm:" + ownDisk, "/dev/shm"} {
		dir, opts := filepath.Join(root, fmt.Sprint(i)), tiered(new(testkit.Log), "none")
		opts.LocalDir = tiers
		s := testkit.Open(r, dir, opts)
		for step := 1; step <= 2; step++ {
			calls := 0
			r.Check(s.SaveFiles(step, func(f *ckpt.Files) error {
				calls++
				path, err := f.Path("state")
				if err == nil && os.WriteFile(path, data, 0o600) != nil {
					err = errors.New("status 5") // as a library in C may put it
				}
				return err
			}))
			if step == 2 && calls != 1 {
				r.Errorf("files of a known size were written %d times", calls)
			}
		}
		r.Check(s.Close())
		s = testkit.Open(r, dir, opts)
		_, err := s.RestoreFunc(func(c *ckpt.Checkpoint) error {
			f, err := c.Files()
			r.Check(err)
			path, err := f.Path("state")
			r.Check(err)
			if got, err := os.ReadFile(path); !bytes.Equal(got, data) {
				r.Errorf("got %d other bytes: %v", len(got), err)
			}
			return nil
		})
		r.Check(errors.Join(err, s.Close()))
		testkit.Once(r, func() {
			if left := testkit.Glob(dir, "ckpt-files-*"); len(left) > 0 {
				r.Errorf("%v are left", left)
			}
		})
	}
})

func TestFilesMoveOnToTheNextTier(t *testing.T) {
	largeFilesJob.Run(t, mpitest.Cluster{Nodes: []int{1, 1}, Disks: t.TempDir(), Shm: "16m"}, t.TempDir())
}

var slowDeletionJob = mpitest.Define("slow deletion", func(r *mpitest.Rank, dir string) {
	var stuck atomic.Int64
	release := make(chan struct{})
	vfs.Default = faultfs.Wrap(vfs.OS{}, func(op *faultfs.Op, run func() error) error {
		if op.Kind == faultfs.Remove && strings.Contains(op.Path, ".pruned") {
			stuck.Store(1)
			<-release
		}
		return run()
	})
	opts, u := tiered(new(testkit.Log), "none"), testkit.SplitField("u", r.World, 999)
	opts.FlushEvery, opts.Keep = 1, 1
	s, step := testkit.Open(r, dir, opts), 0
	// A save that waited for the deletion would never return.
	for after := 0; after < 5; time.Sleep(10 * time.Millisecond) {
		step++
		r.Check(s.SaveAsync(step, u.At(step).Var()))
		after += int(maxOverRanks(r, stuck.Load()))
	}
	close(release)
	r.Check(s.Close())
	s = testkit.Open(r, dir, ckpt.Options{})
	r.Check(errors.Join(u.Restores(s, step), s.Close()))
})

func maxOverRanks(r *mpitest.Rank, mine int64) int64 {
	all, err := mpi.Allgather(r.World, []int64{mine})
	r.Check(err)
	return slices.Max(all)
}

func TestSaveToATierDoesNotWaitForDeletions(t *testing.T) {
	for _, plain := range []bool{false, true} {
		slowDeletionJob.Run(t, mpitest.Cluster{Nodes: []int{1, 1}, Disks: t.TempDir(), PlainInit: plain, Timeout: 40 * time.Second}, t.TempDir())
	}
}
