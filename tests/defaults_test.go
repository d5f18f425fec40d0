package tests

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/internal/testing/testkit"
)

// The modes set their compression, and have small states. This job leaves the compression to auto,
// with enough data for that to compress, and for members to write a file in memory themselves.
var autoJob = mpitest.Define("auto", func(r *mpitest.Rank, root string) {
	r.Check(os.Setenv("TIER_OF_RANK", fmt.Sprint(r.World.Rank())))
	u := testkit.SplitField("u", r.World, 900, 1001)
	for _, c := range []struct {
		parent string
		opts   ckpt.Options
	}{
		{root, ckpt.Options{Buffer: 2 << 20}},
		{root, ckpt.Options{Buffer: 2 << 20, Layout: ckpt.LayoutShared}},
		{root, ckpt.Options{Buffer: 2 << 20, Incremental: ckpt.On}},
		{root, ckpt.Options{LocalDir: "/dev/shm"}},
		{root, ckpt.Options{LocalDir: "/dev/shm/$TIER_OF_RANK", FlushEvery: ckpt.Never}},
		{"/dev/shm", ckpt.Options{}},
		{"/dev/shm", ckpt.Options{Layout: ckpt.LayoutShared}},
		{"/dev/shm", ckpt.Options{Layout: ckpt.LayoutShared, Collective: ckpt.On}},
		{"/dev/shm", ckpt.Options{Layout: ckpt.LayoutHDF5}},
	} {
		s := testkit.Open(r, filepath.Join(c.parent, fmt.Sprint(c.opts.Layout, c.opts.Collective, c.opts.Incremental, len(c.opts.LocalDir))), c.opts)
		for step, background := range []bool{false, true, false} {
			r.Check(errors.Join(testkit.Mode{Background: background}.Save(s, step+1, u.At(step+1).Var()), u.Restores(s, step+1)))
			if stats := s.Stats(); c.parent != root && stats.Stored != stats.Bytes {
				r.Errorf("%+v: %d of %d bytes are stored in memory", c.opts, stats.Stored, stats.Bytes)
			}
		}
		r.Check(s.Close())
	}
})

func TestLargeSavesWithAutoCompression(t *testing.T) {
	autoJob.Run(t, mpitest.Cluster{Ranks: 3, Shm: "256m"}, t.TempDir())
}
