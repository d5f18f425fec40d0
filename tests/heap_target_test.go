package tests

import (
	"errors"
	"os"
	"runtime/debug"
	"testing"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/internal/testing/testkit"
)

// A program with most of a node's memory in its heap has such a target.
var farTargetJob = mpitest.Define("a heap target beyond the node's memory", func(r *mpitest.Rank, dir string) {
	debug.SetGCPercent(-1)
	debug.SetMemoryLimit(1 << 50)
	u := testkit.SplitField("u", r.World, 999)
	opts := tiered(new(testkit.Log), "partner")
	opts.LocalDir = "/dev/shm/tier"
	s := testkit.Open(r, dir, opts)
	r.Check(s.Save(1, u.At(1).Var()))
	if s.Stats().Tier != opts.LocalDir {
		r.Errorf("the save went to %s", s.Stats().Tier)
	}
	closeUnflushed(r, s, dir)
	if r.World.Rank() == 1 {
		r.Check(os.RemoveAll(opts.LocalDir))
	}
	s = testkit.Open(r, dir, opts)
	r.Check(errors.Join(u.Restores(s, 1), s.Close()))

	s = testkit.Open(r, os.Getenv("CLUSTER_DIR")+"/in-memory", ckpt.Options{})
	r.Check(errors.Join(s.Save(2, u.At(2).Var()), u.Restores(s, 2), s.Close()))
})

func TestSmallFilesFitInMemoryWhateverTheHeapsTarget(t *testing.T) {
	farTargetJob.Run(t, mpitest.Cluster{Nodes: []int{1, 1}, Shm: "64m"}, t.TempDir())
}
