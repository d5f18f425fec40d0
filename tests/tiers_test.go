package tests

import (
	"errors"
	"fmt"
	"math/bits"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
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

// unevenField gives rank n a share in proportion to n squared, so rank 0 has none.
func unevenField(r *mpitest.Rank) *testkit.Field {
	end := func(n int) int { return 701 * (n - 1) * n * (2*n - 1) / 6 }
	return testkit.NewField("u", []int{end(r.World.Size())}, grid.Span(end(r.World.Rank()), end(r.World.Rank()+1)))
}

type lossParams struct {
	Root    string
	Schemes map[string]int // the losses that each promises to survive
}

var lossJob = mpitest.Define("loss patterns", func(r *mpitest.Rank, p lossParams) {
	u, everyone := unevenField(r), 1<<r.World.Size()-1
	for _, scheme := range []string{"none", "partner", "xor", "rs:2", "rs:3"} {
		promised, listed := p.Schemes[scheme]
		for mask := 1; listed && mask < everyone; mask++ {
			// Of the many losses of six nodes, a third is tried.
			if bits.OnesCount(uint(mask)) > promised+1 || r.World.Size() > 5 && mask%3 != 1 {
				continue
			}
			var log testkit.Log
			dir, opts := filepath.Join(p.Root, fmt.Sprint(strings.ReplaceAll(scheme, ":", ""), "-", mask)), tiered(&log, scheme)
			opts.Buffer = 64 << 10 // several rounds
			s := testkit.Open(r, dir, opts)
			r.Check(errors.Join(s.Save(1, u.At(1).Var()), s.Flush(), s.Save(2, u.At(2).Var())))
			want := 2
			if !survives(r, dir, scheme, mask, promised) {
				want = 1
			}
			// A second loss, of other nodes, shows that the redundancy was restored.
			for _, lost := range []int{mask, (mask<<1 | mask>>(r.World.Size()-1)) & everyone} {
				closeUnflushed(r, s, dir)
				wipe(r, lost)
				s = testkit.Open(r, dir, opts)
				if err := u.Restores(s, want); err != nil {
					r.Fatalf("%s after losing %b and %b: %v\n%s", scheme, mask, lost, err, log.String())
				}
				if want == 1 || bits.OnesCount(uint(mask)) > promised {
					break
				}
			}
			if says := []string{1: "has lost more than", 2: "rebuilding"}[want]; r.World.Rank() == 0 && !strings.Contains(log.String(), says) {
				r.Fatalf("%s after losing %b: the log lacks %q: %s", scheme, mask, says, log.String())
			}
			r.Check(s.Close())
			wipe(r, everyone)
		}
	}
})

// survives tells what a loss should lead to. Partners survive any loss that
// leaves each copy: that of a set's member is on the member before it.
func survives(r *mpitest.Rank, dir, scheme string, mask, promised int) bool {
	if scheme != "partner" {
		return bits.OnesCount(uint(mask)) <= promised
	}
	m, err := recordOf(dir)
	r.Check(err)
	return !slices.ContainsFunc(m.Local.Sets, func(set []int) bool {
		lost := 0
		for _, node := range set {
			lost += mask >> node & 1
		}
		return lost > 1
	})
}

func TestEveryLossThatASchemePromisesAndOneMore(t *testing.T) {
	mpitest.Slow(t)
	for nodes, schemes := range map[int]map[string]int{
		3: {"none": 0, "partner": 1, "xor": 1, "rs:2": 2},
		4: {"partner": 1, "xor": 1, "rs:2": 2},
		5: {"partner": 1, "rs:3": 3},
		6: {"xor": 1, "rs:2": 2},
	} {
		t.Run(fmt.Sprint(nodes, " nodes"), func(t *testing.T) {
			lossJob.Run(t, mpitest.Cluster{Nodes: slices.Repeat([]int{1}, nodes), Disks: t.TempDir()}, lossParams{t.TempDir(), schemes})
		})
	}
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
	if r.Check(s.Close()); !slices.Equal(stepsIn(dir), []int{2, 4, 5}) || len(testkit.Glob(dir, "*.local")) != 1 {
		r.Fatalf("the main directory holds %v", testkit.Glob(dir, "*"))
	}
	if flushed, err := manifestOf(newest(dir)); err != nil || flushed.Layout != string(m.Layout) {
		r.Fatalf("flushed as %+v: %v", flushed, err)
	}
	for _, step := range []int{2, 5} { // without the tier
		s, own = testkit.Open(r, dir, ckpt.Options{ReadOnly: true, RestoreStep: &step, Logger: opts.Logger}), -1
		_, err := s.Restore(u.Var(), ckpt.Local("own", &own))
		if r.Check(errors.Join(err, u.Check(step), s.Close())); own != r.World.Rank() {
			r.Fatalf("got rank %d's value", own)
		}
	}
})

func TestFlushesReachTheMainDirectoryInEveryLayout(t *testing.T) {
	for _, plain := range []bool{false, true} {
		flushJob.Run(t, mpitest.Cluster{Nodes: []int{2, 1}, Disks: t.TempDir(), PlainInit: plain}, t.TempDir())
	}
}

// gatedFS holds up the data that goes to the main directory.
type gatedFS struct {
	vfs.FS
	main string
	open chan struct{}
}

func (g gatedFS) Open(path string, mode vfs.Mode) (vfs.File, error) {
	if strings.HasPrefix(path, g.main) && strings.HasSuffix(path, ".dat") {
		<-g.open
	}
	return g.FS.Open(path, mode)
}

var slowFlushJob = mpitest.Define("slow flush", func(r *mpitest.Rank, dir string) {
	gate := gatedFS{vfs.OS{}, dir, make(chan struct{})}
	vfs.Default = gate
	opts := tiered(new(testkit.Log), "xor")
	opts.FlushEvery, opts.Buffer, opts.FlushRate = 1, 64<<10, 8<<20
	s, u := testkit.Open(r, dir, opts), testkit.SplitField("u", r.World, 300_000)
	for step := 1; step <= 6; step++ {
		r.Check(errors.Join(s.Save(step, u.At(step).Var()), s.Wait()))
		if step == 1 {
			eventually(r, "the first flush to begin", func() bool { return len(testkit.Glob(dir, "*.partial")) > 0 })
			r.Check(r.World.Barrier())
		}
	}
	// The one being flushed, and the two that pruning would leave.
	if pieces := piecesIn(ownDisk); len(pieces) != 3*2 || len(stepsIn(dir)) > 0 {
		r.Fatalf("the local tier holds %v, and the main directory %v", pieces, stepsIn(dir))
	}
	r.Check(r.World.Barrier())
	close(gate.open)
	r.Check(s.Close())
	var flushed []int
	for _, stats := range s.History() {
		if stats.Op == "flush" && stats.Err == nil {
			flushed = append(flushed, stats.Step)
			// A sleep is never short, so this lower bound holds on any machine.
			if least := time.Duration(stats.Bytes/3) * time.Second / time.Duration(opts.FlushRate); stats.Durable < least {
				r.Fatalf("a flush took %v, though its cap needs %v", stats.Durable, least)
			}
		}
	}
	if !slices.Equal(flushed, []int{1, 5, 6}) || len(piecesIn(ownDisk)) != 2 {
		r.Fatalf("flushed %v, and left %v", flushed, piecesIn(ownDisk))
	}
})

func TestSlowFlushNeitherBlocksSavesNorLosesItsSource(t *testing.T) {
	for _, plain := range []bool{false, true} {
		slowFlushJob.Run(t, mpitest.Cluster{Nodes: []int{1, 1, 1}, Disks: t.TempDir(), PlainInit: plain}, t.TempDir())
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
	if r.Check(other.Close()); other.Stats().Tier != ownDisk {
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
	if r.Check(s.Close()); r.World.Rank() == 0 && !strings.Contains(log.String(), "full or unusable") {
		r.Fatalf("no warning in %s", log.String())
	}
})

func TestSeveralTiersAndFullOnes(t *testing.T) {
	severalTiersJob.Run(t, mpitest.Cluster{Nodes: []int{1, 1}, Disks: t.TempDir(), Shm: "16m"}, t.TempDir())
}

var damagedPieceJob = mpitest.Define("damaged pieces", func(r *mpitest.Rank, dir string) {
	opts := tiered(new(testkit.Log), "rs:2")
	s, u := testkit.Open(r, dir, opts), testkit.SplitField("u", r.World, 1<<20)
	r.Check(s.Save(1, u.At(1).Var()))
	// With equal data, two of every four shards are parity.
	pieces := piecesIn(ownDisk)
	data, errData := os.Stat(pieces[0])
	parity, errParity := os.Stat(pieces[1])
	if r.Check(errors.Join(errData, errParity)); parity.Size() < data.Size()-8 || parity.Size() > data.Size()+data.Size()/100 {
		r.Fatalf("%d bytes of parity for %d of data", parity.Size(), data.Size())
	}
	closeUnflushed(r, s, dir)
	before, err := os.ReadFile(pieces[r.World.Rank()%2])
	if r.Check(err); r.World.Rank() < 2 { // the data of one node, and the parity of another
		r.Check(testkit.Flip(pieces[r.World.Rank()], 5000))
	}
	s = testkit.Open(r, dir, opts)
	r.Check(errors.Join(u.Restores(s, 1), s.Close()))
	if after, err := os.ReadFile(pieces[r.World.Rank()%2]); err != nil || !slices.Equal(before, after) {
		r.Fatalf("%s was not repaired: %v", pieces[r.World.Rank()%2], err)
	}
})

func TestDamagedPiecesAreRepaired(t *testing.T) {
	damagedPieceJob.Run(t, mpitest.Cluster{Nodes: []int{1, 1, 1, 1}, Disks: t.TempDir()}, t.TempDir())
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
	if m.Background { // a flush does not depend on how its source was saved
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

var domainsJob = mpitest.Define("failure domains", func(r *mpitest.Rank, dir string) {
	refused := func(opts ckpt.Options, says ...string) {
		r.Helper()
		_, err := ckpt.Open(dir, opts)
		testkit.SameError(r, r.World, err, nil, says...)
	}
	refused(ckpt.Options{LocalDir: ownDisk, Redundancy: "rs:4"}, "sets of 5 nodes", "has 4 nodes")
	refused(ckpt.Options{LocalDir: ownDisk, Redundancy: "xor", Domains: "n1=a, n*=b"}, `3 of them in "b"`)
	refused(ckpt.Options{LocalDir: ownDisk, Domains: "n1=a"}, "rank 1", "matches the host n2")
	refused(ckpt.Options{LocalDir: "$NO_SUCH_DISK/x"}, "$NO_SUCH_DISK", "not set on n1")
	refused(ckpt.Options{Redundancy: "xor"}, "needs CKPT_LOCAL_DIR")

	opts := tiered(new(testkit.Log), "xor")
	opts.Domains = "N[12]=left, n[34]=right"
	s, u := testkit.Open(r, dir, opts), unevenField(r)
	r.Check(s.Save(1, u.At(1).Var()))
	closeUnflushed(r, s, dir)
	wipe(r, 0b0011) // a whole rack
	s = testkit.Open(r, dir, opts)
	r.Check(errors.Join(u.Restores(s, 1), s.Close()))
})

func TestFailureDomains(t *testing.T) {
	domainsJob.Run(t, mpitest.Cluster{Nodes: []int{1, 1, 1, 1}, Disks: t.TempDir()}, t.TempDir())
}

var failingDiskJob = mpitest.Define("failing local disk", func(r *mpitest.Rank, dir string) {
	setHook, failures := hookWrites(), make(chan error, 1)
	if r.World.Rank() == 1 {
		failures <- syscall.EIO
	}
	close(failures)
	setHook(func() error { return <-failures })
	s, u := testkit.Open(r, dir, tiered(new(testkit.Log), "partner")), testkit.SplitField("u", r.World, 100_000)
	r.Check(errors.Join(s.Save(1, u.At(1).Var()), s.Wait()))
	if s.Stats().Tier != "main" || len(piecesIn(ownDisk)) > 0 {
		r.Fatalf("saved to %s, and left %v", s.Stats().Tier, piecesIn(ownDisk))
	}
	r.Check(errors.Join(u.Restores(s, 1), s.Close()))
})

func TestSaveGoesToTheMainDirectoryWhenALocalDiskFails(t *testing.T) {
	failingDiskJob.Run(t, mpitest.Cluster{Nodes: []int{1, 1}, Disks: t.TempDir()}, t.TempDir())
}
