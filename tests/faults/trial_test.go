package faults

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/team/mpiteam"
	"github.com/ckpt-go/ckpt/internal/testing/faultfs"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/internal/testing/testkit"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// A sweep is the parameters of a job that goes through the scenarios.
type sweep struct {
	Only   string // matches the scenarios to run
	Root   string
	Stride int // it tries one case in so many
	Seed   uint64
}

// counts says how many cases of each kind a sweep has tried.
type counts map[string]int

// runSweep runs a job through the scenarios, and returns the sum of their counts.
func runSweep(t *testing.T, job mpitest.Program[sweep], stride int) counts {
	mpitest.Slow(t)
	total := counts{}
	out := job.Run(t, patient(threeRanks), sweep{*only, t.TempDir(), stride, *seed})
	for _, c := range mpitest.ReportsOf[counts](t, out, 0) {
		for kind, n := range c {
			total[kind] += n
		}
	}
	t.Log(total)
	return total
}

// A remadeFS lets the directories that a trial makes anew for each crash stand for the same ones.
type remadeFS struct{ vfs.OS }

func (remadeFS) Whereabouts(string) (string, error) { return "here", nil }

// defineSweep defines a job that calls body with a trial of each scenario.
func defineSweep(name string, body func(*trial)) mpitest.Program[sweep] {
	return mpitest.Define(name, func(r *mpitest.Rank, p sweep) {
		vfs.Default = remadeFS{}
		p.Root = cmp.Or(os.Getenv("CLUSTER_DIR"), p.Root) // in memory, where there is a cluster
		ranks, err := mpiteam.New(r.World)
		r.Check(err)
		volumes := map[string]string{filepath.Join(p.Root, sharedVolume): sharedVolume}
		journal, err := faultfs.OpenJournal(filepath.Join(p.Root, "journal"), r.World.Rank(), volumes)
		r.Check(err)
		for i, sc := range scenarios(p.Stride > 1 && p.Only == "") {
			if !regexp.MustCompile(p.Only).MatchString(sc.name) {
				continue
			}
			t := &trial{
				Rank: r, sweep: p, scenario: sc, ranks: ranks, journal: journal, counts: counts{},
				dir: storeIn(p.Root), opts: sc.options(), volumes: volumes,
				state: newState(r.World, cmp.Or(sc.cells, smallState)), cases: i + int(p.Seed),
			}
			began := time.Now()
			body(t)
			if r.World.Rank() == 0 && len(t.counts) > 0 {
				r.Logf("%s: %v in %v", sc.name, t.counts, time.Since(began).Round(time.Millisecond))
			}
			r.Report(t.counts)
		}
		r.Check(errors.Join(journal.Close(), ranks.Free()))
	})
}

const sharedVolume = "shared"

func storeIn(root string) string { return filepath.Join(root, sharedVolume, "run", "store") }

func (s scenario) options() ckpt.Options {
	opts := s.variant.Options()
	if s.adjust != nil {
		s.adjust(&opts)
	}
	return opts
}

// A trial runs a scenario, again and again. Its methods are collective.
type trial struct {
	*mpitest.Rank
	sweep
	scenario
	ranks   team.Team
	journal *faultfs.Journal
	volumes map[string]string // their names, by directory
	dir     string
	opts    ckpt.Options
	state   *state
	counts  counts
	cases   int    // those offered to sampled
	where   string // the case at hand, for messages

	store    *ckpt.Store // nil unless it is open
	restored bool
	promise  promise
}

// A promise is what a restart must give at some moment.
type promise struct {
	// Steps is the last acknowledged step, or 0, and those begun since.
	Steps   []int
	Last    int // the last step begun
	Damaged int // a step that the script has damaged, or 0
}

var nothingSaved = promise{Steps: []int{0}}

func (p promise) check(step int) error {
	if !slices.Contains(p.Steps, step) {
		return fmt.Errorf("%w: restored step %d, want one of %v", errInexact, step, p.Steps)
	}
	return nil
}

// sampled reports whether the next case is one to try.
func (t *trial) sampled() bool {
	t.cases++
	return t.cases%t.Stride == 0
}

func (t *trial) must(err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%s: %s: %v", t.name, t.where, err)
	}
}

// reset replaces all volumes by what rank 0's disk holds, last modified some time ago.
func (t *trial) reset(disk *faultfs.Disk, age time.Duration, p promise) {
	testkit.Once(t.Rank, func() {
		for dir := range t.volumes {
			t.must(errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o777)))
		}
		t.must(disk.Extract(t.Root, time.Now().Add(-age)))
	})
	t.promise, t.restored = p, false
	vfs.Default = remadeFS{}
}

// record runs body with the journal on, and returns its records on rank 0.
func (t *trial) record(body func()) (records []faultfs.Record) {
	vfs.Default = faultfs.Wrap(remadeFS{}, t.journal.Hook)
	body()
	vfs.Default = remadeFS{}
	testkit.Once(t.Rank, func() {
		var err error
		records, err = t.journal.Take()
		t.must(err)
	})
	return records
}

// pledge changes the promise. In the journal, the first rank to do so counts.
func (t *trial) pledge(steps ...int) {
	t.promise.Steps = steps
	data, err := json.Marshal(t.promise)
	t.must(errors.Join(err, t.journal.Note(data)))
}

// play runs actions that must succeed.
func (t *trial) play(script ...action) {
	t.Helper()
	for _, act := range script {
		t.must(act(t))
		t.must(t.World.Barrier()) // keeps the ranks' pledges in order
	}
}

// resume does what a program does after a fault: it gets its state back if it
// has none, and saves. That must work, and leave no debris.
func (t *trial) resume() {
	if t.store == nil {
		t.play(open)
	}
	if !t.restored {
		t.play(restore)
	}
	t.play(save, shut)
	opts := t.opts
	if t.promise.Damaged != 0 {
		opts.Keep++ // it stays until enough newer ones are good
	}
	if t.World.Rank() == 0 {
		t.must(tidy(t.dir, opts))
	}
}

// inspect returns an error, on all ranks, unless a restart now keeps the promise
// and every checkpoint is whole.
func (t *trial) inspect() error {
	defer func(fsys vfs.FS) { vfs.Default = fsys }(vfs.Default)
	vfs.Default = remadeFS{}
	step, err := t.state.peek(t.dir, t.opts)
	if err == nil {
		err = t.promise.check(step)
	}
	if err == nil && t.World.Rank() == 0 {
		err = whole(t.dir, t.promise.Damaged)
	}
	return team.Agree(t.ranks, err)
}

// An action is a line of a script. It is collective.
type action func(*trial) error

func open(t *trial) (err error) {
	t.store, err = ckpt.Open(t.dir, t.opts)
	t.restored = false
	return err
}

func shut(t *trial) error {
	store := t.store
	t.store = nil
	return store.Close()
}

func restore(t *trial) error {
	step, err := t.state.restore(t.store)
	if err != nil {
		return err
	}
	t.restored = true
	return t.promise.check(step)
}

func save(t *trial) (err error) {
	t.promise.Last++
	step := t.promise.Last
	t.pledge(append(slices.Clone(t.promise.Steps), step)...)
	if t.variant.Background {
		err = t.variant.Save(t.store, step, t.state.at(step)...)
	} else {
		err = t.store.Save(step, t.state.at(step)...) // acknowledged before pruning ends
	}
	if err == nil {
		t.pledge(step)
	}
	return cmp.Or(err, t.store.Wait())
}

// damage alters the index of the newest checkpoint, durably and beneath any fault.
func damage(t *trial) error {
	step := t.promise.Last
	t.promise.Damaged = step
	t.pledge(step-1, step)
	testkit.Once(t.Rank, func() {
		dirs := testkit.Glob(t.dir, "ckpt-*[0-9]")
		path := dataFiles(dirs[len(dirs)-1])[0]
		t.must(testkit.Flip(path, -1))
		f, err := faultfs.Wrap(vfs.OS{}, t.journal.Hook).Open(path, vfs.Write)
		t.must(err)
		t.must(vfs.Seal(f, nil))
	})
	t.pledge(step - 1)
	return nil
}

// dataFiles returns the paths of the files that hold a checkpoint's chunks.
func dataFiles(dir string) []string {
	return append(testkit.Glob(dir, "*.dat"), testkit.Glob(dir, "*.h5")...)
}
