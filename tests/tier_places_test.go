package tests

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/internal/testing/testkit"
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
