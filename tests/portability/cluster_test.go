package portability

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/testing/faultfs"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/internal/testing/testkit"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// gluster returns a cluster whose nodes each have a client of a new volume.
func gluster(t *testing.T, nodes ...int) mpitest.Cluster {
	return mpitest.Cluster{Nodes: nodes, Gluster: t.TempDir()}
}

// Every store is open, and so locked, when the job dies. One is being saved to.
var doomedJob = mpitest.Define("save until killed", func(r *mpitest.Rank, root string) {
	s := newState(r.World)
	var stores []*ckpt.Store
	for step := 1; ; step++ {
		for i, m := range testkit.AllModes() {
			if step == 1 {
				stores = append(stores, testkit.Open(r, m.Dir(root), m.Options()))
			}
			r.Check(m.Save(stores[i], step, s.at(step)...))
			r.Report(step)
		}
		if r.World.Rank() == 0 {
			r.Logf("round %d is saved", step)
		}
	}
})

type restartParams struct {
	Root  string
	Saves int // acknowledged, over all modes in turn
}

var restartJob = mpitest.Define("restart", func(r *mpitest.Rank, p restartParams) {
	modes := testkit.AllModes()
	for i, m := range modes {
		store := testkit.Open(r, m.Dir(p.Root), m.Options())
		acknowledged := (p.Saves + len(modes) - 1 - i) / len(modes)
		step := restore(r, store)
		if interrupted := i == p.Saves%len(modes); step != acknowledged && (!interrupted || step != acknowledged+1) {
			r.Fatalf("%v: restored step %d after step %d was acknowledged", m, step, acknowledged)
		}
		r.Check(errors.Join(m.Save(store, step+1, newState(r.World).at(step+1)...), store.Close()))
		restoreExactly(r, m.Dir(p.Root), step+1)
	}
})

func TestClusterRestartsEveryModeAfterAKill(t *testing.T) {
	mpitest.Large(t)
	c := gluster(t, 2, 1, 1)
	job := doomedJob.Start(t, c, c.GlusterPath())
	job.WaitLine("round 3 is saved")
	job.Signal(2, syscall.SIGKILL)
	result, err := job.Wait()
	if err == nil {
		t.Fatal("the job survived the death of a leader")
	}
	saves := 0
	for rank := range c.Size() {
		saves = max(saves, len(mpitest.ReportsOf[int](t, result, rank)))
	}
	c.Nodes = []int{1, 2}
	restartJob.Run(t, c, restartParams{c.GlusterPath(), saves})
}

func secondWriterIsRefused(r *mpitest.Rank, dir string) {
	alone, err := r.World.Split(r.World.Rank(), 0)
	r.Check(err)
	opts := ckpt.Options{Comm: alone, Fresh: true}
	// Each node writes in turn, so a closed store is free again everywhere.
	for writer := range r.World.Size() {
		var store *ckpt.Store
		if r.World.Rank() == writer {
			store = testkit.Open(r, dir, opts)
			r.Check(store.Save(writer, newState(alone).at(writer)...))
		}
		r.Check(r.World.Barrier())
		if store == nil {
			if _, err := ckpt.Open(dir, opts); !errors.Is(err, ckpt.ErrLocked) {
				r.Fatalf("a second writer got %v", err)
			}
		}
		restoreExactly(r, dir, writer)
		r.Check(r.World.Barrier())
		if store != nil {
			r.Check(store.Close())
		}
		r.Check(r.World.Barrier())
	}
}

func incrementalSavesSurvivePruning(r *mpitest.Rank, root string) {
	s := newState(r.World)
	for _, l := range []ckpt.Layout{ckpt.LayoutNode, ckpt.LayoutShared} {
		dir := filepath.Join(root, string(l))
		store := testkit.Open(r, dir, ckpt.Options{Layout: l, Incremental: ckpt.On, Keep: 1})
		skipped := int64(0)
		for step := 1; step <= 4; step++ {
			r.Check(store.Save(step, s.at(step)...))
			skipped += store.Stats().Stored - store.Stats().Written
		}
		r.Check(store.Close())
		if skipped < int64(8*300*301) {
			r.Fatalf("%s: the saves skipped only %d bytes", l, skipped)
		}
		restoreExactly(r, dir, 4)
	}
}

func localTierFlushes(r *mpitest.Rank, root string) {
	s, disk := newState(r.World), os.Getenv(mpitest.DiskEnv)
	for _, l := range testkit.Layouts {
		dir := filepath.Join(root, string(l))
		store := testkit.Open(r, dir, ckpt.Options{Layout: l, LocalDir: disk, Redundancy: "xor", FlushEvery: 2})
		for step := 1; step <= 3; step++ {
			r.Check(store.Save(step, s.at(step)...))
		}
		if tier := store.Stats().Tier; tier != disk {
			r.Fatalf("%s: saved to the tier %q", l, tier)
		}
		r.Check(errors.Join(store.Close(), r.World.Barrier()))
		for _, path := range testkit.Glob(disk, "*") {
			r.Check(os.RemoveAll(path))
		}
		restoreExactly(r, dir, 3)
	}
}

// noNodeKeepsAStaleSize holds back the leader that writes the end of a shared
// file, and restores while the others' clients still cache what they saw of it.
func noNodeKeepsAStaleSize(r *mpitest.Rank, root string) {
	defer func() { vfs.Default = vfs.OS{} }()
	if r.World.Rank() == r.World.Size()-1 {
		vfs.Default = faultfs.Wrap(vfs.OS{}, func(op *faultfs.Op, run func() error) error {
			if op.Kind == faultfs.Write || op.Kind == faultfs.Truncate {
				time.Sleep(20 * time.Millisecond)
			}
			return run()
		})
	}
	for _, m := range testkit.AllModes() {
		if m.Layout != ckpt.LayoutNode {
			store := testkit.Open(r, m.Dir(root), m.Options())
			r.Check(errors.Join(m.Save(store, 1, newState(r.World).at(1)...), store.Close()))
			restoreExactly(r, m.Dir(root), 1)
		}
	}
}

// One job holds them all, since the volume takes seconds to start.
var featuresJob = mpitest.Define("features", func(r *mpitest.Rank, root string) {
	node, err := r.World.SplitNode()
	r.Check(err)
	if node.Size() != 1 {
		r.Fatalf("%d ranks share a node", node.Size())
	}
	secondWriterIsRefused(r, filepath.Join(root, "locked"))
	incrementalSavesSurvivePruning(r, filepath.Join(root, "incremental"))
	localTierFlushes(r, filepath.Join(root, "flushed"))
	noNodeKeepsAStaleSize(r, filepath.Join(root, "sizes"))
})

func TestClusterLocksIncrementsAndFlushes(t *testing.T) {
	mpitest.Large(t)
	c := gluster(t, 1, 1, 1)
	c.Disks = t.TempDir()
	featuresJob.Run(t, c, c.GlusterPath())
}
