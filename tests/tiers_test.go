package tests

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/internal/testing/testkit"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

const ownDisk = "$" + mpitest.DiskEnv

func tiered(log *testkit.Log, scheme string) ckpt.Options {
	return ckpt.Options{LocalDir: ownDisk, Redundancy: scheme, FlushEvery: ckpt.Never, Logger: log.Logger()}
}

// piecesIn returns the files of local checkpoints in a tier of the caller's node.
func piecesIn(tier string) []string { return testkit.Glob(os.ExpandEnv(tier), "ckpt-*", "*", "*") }

// closeUnflushed leaves the store as a job does that dies before its flush.
func closeUnflushed(r *mpitest.Rank, s *ckpt.Store, dir string) {
	r.Helper()
	r.Check(s.Close())
	testkit.Once(r, func() { r.Check(os.RemoveAll(newest(dir))) })
}

// wipe empties the disks of the ranks in mask, where each rank has a node.
func wipe(r *mpitest.Rank, mask int) {
	if mask>>r.World.Rank()&1 != 0 {
		for _, root := range testkit.Glob(os.ExpandEnv(ownDisk), "*") {
			r.Check(os.RemoveAll(root))
		}
	}
	r.Check(r.World.Barrier())
}

// unevenField gives rank n a part in proportion to n squared, so rank 0 has none.
func unevenField(r *mpitest.Rank) *testkit.Field {
	end := func(n int) int { return 701 * (n - 1) * n * (2*n - 1) / 6 }
	return testkit.NewField("u", []int{end(r.World.Size())}, grid.Span(end(r.World.Rank()), end(r.World.Rank()+1)))
}

type tierParams struct {
	Dir    string
	Scheme string
	Want   int   // the step to restore: 0 for none, and negative for an error
	Saves  []int // and then the job waits to be killed
}

var tierLifeJob = mpitest.Define("a life with tiers", func(r *mpitest.Rank, p tierParams) {
	opts := tiered(new(testkit.Log), p.Scheme)
	opts.Logger, opts.Compress = nil, ckpt.CompressZstd
	s, u := testkit.Open(r, p.Dir, opts), testkit.SplitField("u", r.World, 50, 60, 70)
	if p.Want < 0 {
		_, err := s.Restore(u.Var())
		testkit.SameError(r, r.World, err, ckpt.ErrCorrupt, "has lost more than")
	} else if p.Want > 0 {
		r.Check(u.Restores(s, p.Want))
	}
	for _, step := range p.Saves {
		r.Check(errors.Join(s.SaveAsync(step, u.At(step).Var()), s.Wait()))
	}
	testkit.Once(r, func() { r.Logf("ready to die") })
	time.Sleep(time.Minute)
})

func liveAndDie(t *testing.T, c mpitest.Cluster, p tierParams) {
	t.Helper()
	job := tierLifeJob.Start(t, c, p)
	job.WaitLine("ready to die")
	job.Kill()
}

func TestRestartOnOtherNodes(t *testing.T) {
	mpitest.Large(t)
	disks, dir := t.TempDir(), t.TempDir()
	move := func(from, to string) {
		must(t, os.RemoveAll(filepath.Join(disks, to)))
		must(t, os.Rename(filepath.Join(disks, from), filepath.Join(disks, to)))
	}
	four := mpitest.Cluster{Nodes: []int{2, 1, 1, 2}, Disks: disks}
	liveAndDie(t, four, tierParams{Dir: dir, Scheme: "xor", Saves: []int{1, 2}})
	wantSteps(t, dir)

	// One node is replaced; the others have new names, places and rank counts.
	move("n2", "away")
	move("n4", "n2")
	move("n1", "n4")
	liveAndDie(t, mpitest.Cluster{Nodes: []int{1, 1, 2, 1}, Hosts: []string{"d", "c", "b", "a"}, Disks: disks, PlainInit: true},
		tierParams{Dir: dir, Scheme: "xor", Want: 2, Saves: []int{3}})

	// The replaced node returns with its old pieces, as two others go. That is
	// too much, and with nothing flushed it is an error.
	move("n1", "kept")
	move("n2", "spare")
	move("away", "n1")
	liveAndDie(t, four, tierParams{Dir: dir, Scheme: "xor", Want: -1})

	// Three nodes can rebuild four pieces but not protect them, so they flush.
	move("kept", "n1")
	move("n4", "n2")
	liveAndDie(t, mpitest.Cluster{Nodes: []int{1, 2, 1}, Disks: disks}, tierParams{Dir: dir, Scheme: "xor", Want: 3})
	must(t, wholeField(50, 60, 70).Restores(openAlone(t, dir, ckpt.Options{ReadOnly: true}), 3))
}

func TestScavengingAfterAJobHasDied(t *testing.T) {
	mpitest.Large(t)
	disks, dir := t.TempDir(), t.TempDir()
	liveAndDie(t, mpitest.Cluster{Nodes: []int{1, 2, 1}, Disks: disks}, tierParams{Dir: dir, Scheme: "rs:2", Saves: []int{1, 2}})
	// The job's settings are still there, though one node cannot satisfy them.
	survivor := mpitest.Cluster{Nodes: []int{1}, Disks: disks, Env: []string{"CKPT_LOCAL_DIR=" + ownDisk, "CKPT_REDUNDANCY=rs:2", "CKPT_LAYOUT=shared"}}
	if out := mpitest.Command(t, survivor, mpitest.Build(t, "../cmd/ckscavenge"), dir).Run(); !strings.Contains(out.Stdout, "step 2") {
		t.Errorf("it printed %q", out.Stdout)
	}
	wantSteps(t, dir, 2)
	must(t, wholeField(50, 60, 70).Restores(openAlone(t, dir, ckpt.Options{ReadOnly: true}), 2))
}

var flushJob = inEveryMode("flush", func(r *mpitest.Rank, m testkit.Mode, dir string) {
	opts := m.Options()
	opts.LocalDir, opts.Redundancy, opts.FlushEvery, opts.Keep, opts.Logger = ownDisk, "partner", 2, ckpt.KeepAll, new(testkit.Log).Logger()
	if m.Background && m.Layout != ckpt.LayoutHDF5 {
		opts.Incremental = ckpt.On
	}
	s, u, own := testkit.Open(r, dir, opts), testkit.SplitField("u", r.World, 40, 50, 90), r.World.Rank()
	for step := 1; step <= 5; step++ {
		r.Check(m.Save(s, step, u.At(step).Var(), ckpt.Local("own", &own)))
	}
	r.Check(s.Close())
	if !slices.Equal(stepsIn(dir), []int{2, 4, 5}) || len(testkit.Glob(dir, "*.local")) != 1 {
		r.Fatalf("the main directory holds %v", testkit.Glob(dir, "*"))
	}
	if flushed, err := manifestOf(newest(dir)); err != nil || flushed.Layout != string(m.Layout) {
		r.Fatalf("flushed as %+v: %v", flushed, err)
	}
	for _, step := range []int{2, 5} { // without the tier
		s, own = testkit.Open(r, dir, ckpt.Options{ReadOnly: true, RestoreStep: &step, Logger: opts.Logger}), -1
		_, err := s.Restore(u.Var(), ckpt.Local("own", &own))
		r.Check(errors.Join(err, u.Check(step), s.Close()))
		if own != r.World.Rank() {
			r.Fatalf("got rank %d's value", own)
		}
	}
})

func TestFlushesReachTheMainDirectoryInEveryLayout(t *testing.T) {
	for _, plain := range []bool{false, true} {
		flushJob.Run(t, mpitest.Cluster{Nodes: []int{2, 1}, Disks: t.TempDir(), PlainInit: plain}, t.TempDir())
	}
}

var severalTiersJob = mpitest.Define("several tiers", func(r *mpitest.Rank, root string) {
	var log testkit.Log
	const memory = "/dev/shm/tier"
	dir, opts := filepath.Join(root, "both"), tiered(&log, "none")
	opts.LocalDir = memory + " : " + ownDisk
	s, u := testkit.Open(r, dir, opts), testkit.SplitField("u", r.World, 100, 100)
	for step := 1; step <= 3; step++ {
		r.Check(errors.Join(s.Save(step, u.At(step).Var()), s.Wait()))
	}
	if s.Stats().Tier != memory || len(piecesIn(memory)) != 1 || len(piecesIn(ownDisk)) != 2 {
		r.Fatalf("saved to %s; the tiers hold %v and %v", s.Stats().Tier, piecesIn(memory), piecesIn(ownDisk))
	}
	// Another store shares the tiers, and finds the first too small.
	other, large := testkit.Open(r, filepath.Join(root, "other"), opts), testkit.SplitField("u", r.World, 5<<20).At(1)
	r.Check(errors.Join(other.SaveAsync(1, large.Var()), large.Restores(other, 1)))
	r.Check(other.Close())
	if other.Stats().Tier != ownDisk {
		r.Fatalf("the large state went to %s", other.Stats().Tier)
	}
	// All nodes reboot.
	closeUnflushed(r, s, dir)
	r.Check(os.RemoveAll(memory))
	s = testkit.Open(r, dir, opts)
	r.Check(errors.Join(u.Restores(s, 3), s.Close()))

	opts.LocalDir = memory
	s = testkit.Open(r, filepath.Join(root, "full"), opts)
	for step, f := range []*testkit.Field{u, large, u} {
		r.Check(errors.Join(s.SaveAsync(step, f.At(step).Var()), f.Restores(s, step)))
		if want := []string{memory, "main", memory}[step]; s.Stats().Tier != want {
			r.Fatalf("step %d went to %s", step, s.Stats().Tier)
		}
	}
	r.Check(s.Close())
	if r.World.Rank() == 0 && !strings.Contains(log.String(), "full or unusable") {
		r.Fatalf("no warning in %s", log.String())
	}
})

func TestSeveralTiersAndFullOnes(t *testing.T) {
	severalTiersJob.Run(t, mpitest.Cluster{Nodes: []int{1, 1}, Disks: t.TempDir(), Shm: "16m"}, t.TempDir())
}

// spoilingFS calls a function when the record of a local checkpoint is about to
// appear: after its pieces were summed and protected, and before its flush.
type spoilingFS struct {
	vfs.FS
	record string
	spoil  func() error
}

func (f spoilingFS) Rename(from, to string) error {
	if to == f.record {
		if err := f.spoil(); err != nil {
			return err
		}
	}
	return f.FS.Rename(from, to)
}

var damagedFlushJob = inEveryMode("damaged flush", func(r *mpitest.Rank, m testkit.Mode, root string) {
	// A flush does not depend on how its source was saved, and the engine's tests have the other layouts.
	if m.Background || m.Layout != ckpt.LayoutHDF5 {
		return
	}
	for _, scheme := range []string{"none", "partner"} {
		dir, opts := filepath.Join(root, scheme), m.Options()
		opts.LocalDir, opts.Redundancy, opts.Keep, opts.Logger = ownDisk, scheme, 1, new(testkit.Log).Logger()
		vfs.Default = spoilingFS{vfs.OS{}, filepath.Join(dir, "ckpt-00000002.local"), func() error {
			return testkit.Flip(testkit.Glob(os.ExpandEnv(ownDisk), "ckpt-*", "00000002-*", "*.dat")[0], 5000)
		}}
		s, u := testkit.Open(r, dir, opts), testkit.SplitField("u", r.World, 20_000)
		r.Check(errors.Join(s.Save(1, u.At(1).Var()), s.Flush(), s.Save(2, u.At(2).Var())))
		// The flush that was due has only the chunks' checksums. Close tries again, and can rebuild.
		err, want := s.Close(), 2
		if scheme == "none" {
			testkit.SameError(r, r.World, err, ckpt.ErrCorrupt)
			err, want = nil, 1
		}
		r.Check(err)
		history := s.History()
		due := history[slices.IndexFunc(history, func(s ckpt.Stats) bool { return s.Op == "flush" && s.Step == 2 })]
		testkit.SameError(r, r.World, due.Err, ckpt.ErrCorrupt, `variable "u"`)
		if !slices.Equal(stepsIn(dir), []int{want}) || len(testkit.Glob(dir, "*.partial")) > 0 {
			r.Fatalf("with %s, the main directory holds %v", scheme, testkit.Glob(dir, "*"))
		}
		wipe(r, 0b11)
		s = testkit.Open(r, dir, ckpt.Options{ReadOnly: true, Logger: opts.Logger})
		r.Check(errors.Join(u.Restores(s, want), s.Close()))
	}
})

func TestFlushRefusesADamagedChunk(t *testing.T) {
	for _, plain := range []bool{false, true} {
		damagedFlushJob.Run(t, mpitest.Cluster{Nodes: []int{1, 1}, Disks: t.TempDir(), PlainInit: plain}, t.TempDir())
	}
}
