package tests

import (
	"errors"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/internal/testing/testkit"
	"github.com/ckpt-go/ckpt/internal/testing/testkit/hosthdf5"
)

var hdf5TierRefusals = mpitest.Define("what HDF5 cannot hold, behind a tier", func(r *mpitest.Rank, root string) {
	opts, u := ckpt.Options{Layout: ckpt.LayoutHDF5, LocalDir: ownDisk}, testkit.SplitField("u", r.World, 40, 30)
	s := testkit.Open(r, filepath.Join(root, "names"), opts)
	r.Check(s.Save(1, u.At(1).Var()))
	testkit.SameError(r, r.World, s.SaveAsync(2, u.Var(), ckpt.Value("a//b", new(1))), nil, "a//b", "neither empty")
	testkit.SameError(r, r.World, s.Save(2, u.Var(), ckpt.Value("u/v", new(1))), nil, "both a dataset and a group")
	r.Check(errors.Join(u.Restores(s, 1), s.Close()))

	opts.Attrs = map[string]string{strings.Repeat("k", 70<<10): "v"}
	s = testkit.Open(r, filepath.Join(root, "attributes"), opts)
	testkit.SameError(r, r.World, s.Save(1, u.Var()), nil, "in HDF5, a name has at most")
	r.Check(s.Close())
})

func TestTierRefusesWhatHDF5CannotHold(t *testing.T) {
	hdf5TierRefusals.Run(t, mpitest.Cluster{Nodes: []int{2, 1}, Disks: t.TempDir()}, t.TempDir())
}

var hdf5Host = mpitest.Define("a program that calls libhdf5", func(r *mpitest.Rank, root string) {
	u := testkit.SplitField("u", r.World, 400, 300)
	tick := func(s *ckpt.Store, step int, vars ...ckpt.Var) error {
		_, err := s.Tick(step, vars...)
		return err
	}
	for _, c := range []struct {
		name, tier string
		compress   ckpt.Compression
		save       func(*ckpt.Store, int, ...ckpt.Var) error
	}{
		{"flush", ownDisk, ckpt.CompressNone, (*ckpt.Store).Save},
		{"compressed flush", ownDisk, ckpt.CompressZstd, (*ckpt.Store).SaveAsync},
		{"tick", "", ckpt.CompressNone, tick},
		{"compressed tick", "", ckpt.CompressZstd, tick},
	} {
		dir := filepath.Join(root, c.name)
		s := testkit.Open(r, dir, ckpt.Options{Layout: ckpt.LayoutHDF5, LocalDir: c.tier, Compress: c.compress, Interval: ckpt.Interval{Steps: 1}})
		for step := 1; step <= 3; step++ {
			r.Check(c.save(s, step, u.At(step).Var()))
			if err := hosthdf5.Use(100 * time.Millisecond); err != nil {
				r.Fatalf("%s: %v", c.name, err)
			}
		}
		r.Check(s.Close())
		s = testkit.Open(r, dir, ckpt.Options{})
		r.Check(errors.Join(u.Restores(s, 3), s.Close()))
	}
})

var hdf5Unattended = mpitest.Define("an hdf5 flush that nobody waits for", func(r *mpitest.Rank, dir string) {
	u, n := testkit.SplitField("flow/u", r.World, 400, 300), 7
	s := testkit.Open(r, dir, ckpt.Options{Layout: ckpt.LayoutHDF5, LocalDir: ownDisk})
	r.Check(s.SaveAsync(1, u.At(1).Var(), ckpt.Value("n", &n)))
	for len(stepsIn(dir)) == 0 { // or until the job's timeout
		time.Sleep(10 * time.Millisecond)
	}
	clear(u.Data)
	n = 0
	r.Check(errors.Join(s.Import(filepath.Join(newest(dir), "checkpoint.h5"), u.Var(), ckpt.Value("n", &n)), u.Check(1), s.Close()))
	if n != 7 {
		r.Errorf("libhdf5 reads n as %d", n)
	}
})

func TestUncompressedHDF5FlushCommitsByItself(t *testing.T) {
	hdf5Unattended.Run(t, mpitest.Cluster{Nodes: []int{2, 1}, Disks: t.TempDir(), Timeout: time.Minute}, t.TempDir())
}

func TestLibhdf5IsCalledOnlyWithinTheProgramsCalls(t *testing.T) {
	for _, plain := range []bool{false, true} {
		hdf5Host.Run(t, mpitest.Cluster{Nodes: []int{1, 1}, Disks: t.TempDir(), PlainInit: plain}, t.TempDir())
	}
}
