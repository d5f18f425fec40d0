package engine_test

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/setup"
	"github.com/ckpt-go/ckpt/internal/testing/memfs"
	"github.com/ckpt-go/ckpt/internal/testing/simjob"
	"github.com/ckpt-go/ckpt/internal/testing/simteam"
	"github.com/ckpt-go/ckpt/internal/tier/directory"
)

// The sweeps put each scenario through every fault of one kind. The pass mark is always the
// same: no hang, the same error on every rank, and a restart that gives exactly the old or the
// new state, the new one if its save was acknowledged. docs/reliability.md describes them.

var exhaustive = flag.Bool("exhaustive", false, "try every case of each sweep, not a sample")

// A scenario is a job's options and what it does.
type scenario struct {
	name       string
	spec       simjob.Spec
	background bool
	script     []step
}

// A step is a line of a script.
type step func(*trial) error

var (
	// twoRuns creates a store, prunes it, and restarts. Its third save is the first
	// incremental one to drop a file.
	twoRuns = []step{open, restore, save, save, save, shut, open, restore, save, shut}
	// fallBack restarts from the older of two checkpoints, and marks the newer.
	fallBack   = []step{open, restore, save, save, shut, damage, open, restore, save, save, shut}
	threeSaves = []step{open, restore, save, save, save, shut}
)

// rebuilding restarts from the local tier alone, after the given loss.
func rebuilding(loss ...step) []step {
	return slices.Concat([]step{open, restore, save, shut, unflush}, loss, []step{open, restore, shut})
}

// scenarios keep one checkpoint where they can, so that no older one can hide a loss.
func scenarios() []scenario {
	plain := func(o setup.Options) simjob.Spec {
		o.Keep = cmp.Or(o.Keep, 1)
		return simjob.Spec{Hosts: simteam.Nodes(2, 1), Options: o}
	}
	tiered := func(dirs, scheme string, flushEvery int) simjob.Spec {
		return simjob.Spec{Hosts: simteam.Nodes(1, 1, 1), Options: setup.Options{Keep: 1, LocalDir: dirs, Redundancy: scheme, FlushEvery: flushEvery}}
	}
	streaming, incremental, serial := plain(setup.Options{Buffer: 64 << 10}), tiered(simjob.Fast, "xor", 2), tiered(simjob.Fast, "xor", 1)
	streaming.Cells, incremental.Options.Incremental = 15_000, setup.On
	serial.Hosts, serial.Serial, serial.Options.Layout = simteam.Nodes(2, 1, 1), true, setup.LayoutShared
	return []scenario{
		{"node", plain(setup.Options{}), false, twoRuns},
		{"node-incremental", plain(setup.Options{Incremental: setup.On, Compress: "zstd"}), true, twoRuns},
		{"shared", plain(setup.Options{Layout: setup.LayoutShared}), true, twoRuns},
		{"shared-incremental", plain(setup.Options{Layout: setup.LayoutShared, Incremental: setup.On}), false, twoRuns},
		{"fallback", plain(setup.Options{Keep: 2, MaxCrashes: 5}), false, fallBack},
		{"streaming", streaming, false, []step{open, restore, save, save, shut}},
		{"xor-rebuild", tiered(simjob.Fast, "xor", setup.Never), false, rebuilding(wipe("n2"))},
		{"xor-flush", tiered(simjob.Fast, "xor", 1), false, threeSaves},
		{"xor-background", incremental, true, threeSaves},
		{"xor-serial", serial, true, slices.Insert(rebuilding(wipe("n1")), 2, save)},
		{"partner", tiered(simjob.Fast, "partner", setup.Never), false, rebuilding(wipe("n1"))},
		{"two-places", tiered("/fast:/slow", "xor", setup.Never), false, slices.Insert(rebuilding(), 3, reboot)},
	}
}

// sweep calls body with a sampler for each scenario. The sampler accepts one case in stride.
func sweep(t *testing.T, stride int, body func(t *testing.T, s scenario, sampled func() bool, counts map[string]int)) {
	if *exhaustive {
		stride = 1
	}
	for i, s := range scenarios() {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			cases, counts := i+int(*seed), map[string]int{}
			body(t, s, func() bool {
				cases++
				return cases%stride == 0
			}, counts)
			if len(counts) > 0 {
				t.Log(counts)
			}
		})
	}
}

// A promise is what a restart must give at some moment.
type promise struct {
	steps   []int // the last step that was acknowledged, or 0, and those begun since
	last    int   // the last step begun
	damaged int   // a step that the script has damaged, or 0
	flushed int   // the main directory holds this step or a later one
	// unprotected says that a node has been lost, and its pieces are not rebuilt yet.
	unprotected bool
}

// A trial is one run of a scenario.
type trial struct {
	*simjob.Cluster
	scenario
	where    string      // the case at hand, for messages
	job      *simjob.Job // nil unless the store is open
	restored bool
	// started, if not nil, is called with each job before it opens the store.
	started func(*simjob.Job)

	mu      sync.Mutex // guards what the disk's watcher uses
	promise promise
	crashes []crash // nil unless they are being recorded
}

func newTrial(t *testing.T, s scenario, where string) *trial {
	tr := &trial{scenario: s, where: where, promise: promise{steps: []int{0}}}
	tr.Cluster = simjob.NewCluster(narrator{t, func() string { return tr.where }}, *seed)
	return tr
}

// on returns a trial that goes on from another disk, without a fault.
func (t *trial) on(disk *memfs.Disk, p promise) *trial {
	next := &trial{Cluster: t.With(disk), scenario: t.scenario, promise: p}
	next.spec.Hook = nil
	return next
}

func (t *trial) tiered() bool { return t.spec.Options.LocalDir != "" }

// pledge changes the promise.
func (t *trial) pledge(change func(p *promise)) {
	t.mu.Lock()
	change(&t.promise)
	recording := t.crashes != nil
	t.mu.Unlock()
	if recording {
		t.note(pledged, t.Disk.Clone())
	}
}

func (t *trial) play(script ...step) {
	for _, act := range script {
		t.Must(act(t))
	}
}

func open(t *trial) error {
	t.job, t.restored = t.Start(t.spec), false
	if t.started != nil {
		t.started(t.job)
	}
	err := t.job.Open()
	if err != nil {
		_ = t.job.Close() // it has no store to close
		t.job = nil
	}
	return err
}

func shut(t *trial) error {
	job := t.job
	t.job = nil
	err := job.Close()
	if err == nil && t.tiered() && t.restored && !job.Dead() {
		t.pledge(func(p *promise) { p.flushed = p.steps[0] })
	}
	return err
}

func restore(t *trial) error {
	got, err := t.job.Restore()
	if errors.Is(err, errs.ErrNoCheckpoint) {
		err = nil
	}
	if err != nil || t.job.Dead() {
		return err
	}
	t.restored = true
	t.pledge(func(p *promise) { p.unprotected = false })
	if !slices.Contains(t.promise.steps, got) {
		return fmt.Errorf("%w: restored step %d, want one of %v", simjob.ErrInexact, got, t.promise.steps)
	}
	return nil
}

func save(t *trial) (err error) {
	next := t.promise.last + 1
	t.pledge(func(p *promise) { p.last, p.steps = next, append(slices.Clone(p.steps), next) })
	if t.background {
		err = cmp.Or(t.job.SaveAsync(next), t.job.Wait())
	} else {
		err = t.job.Save(next) // which is acknowledged before pruning ends
	}
	if err == nil && !t.job.Dead() {
		t.pledge(func(p *promise) { p.steps = []int{next} })
	}
	return cmp.Or(err, t.job.Wait())
}

// damage alters the index of the newest checkpoint.
func damage(t *trial) error {
	t.pledge(func(p *promise) { p.damaged, p.steps = p.last, []int{p.last - 1, p.last} })
	files := t.Shell().Glob(simjob.Dir, "ckpt-*", "*.dat")
	err := t.Shell().Flip(files[len(files)-1], -1)
	t.pledge(func(p *promise) { p.steps = p.steps[:1] })
	return err
}

// unflush leaves the store as a job does that dies before its flush.
func unflush(t *trial) (err error) {
	t.pledge(func(p *promise) { p.flushed = 0 })
	for _, dir := range t.Shell().Glob(simjob.Dir, "ckpt-*[0-9]") {
		err = errors.Join(err, t.Shell().Rename(dir, "/run/"+path.Base(dir)))
	}
	return err
}

// wipe replaces a node by an empty one.
func wipe(host string) step {
	return func(t *trial) error {
		t.pledge(func(p *promise) { p.unprotected = true })
		t.Disk.Wipe(host)
		return nil
	}
}

// reboot empties the first place of every node.
func reboot(t *trial) (err error) {
	for _, host := range t.spec.Hosts {
		err = errors.Join(err, t.Disk.Shell(host).RemoveAll(simjob.Fast))
	}
	t.pledge(func(*promise) {})
	return err
}

// inspect returns an error unless a restart from a disk keeps a promise, even if any one of
// the given nodes is lost too. It leaves the disk as it is.
func (t *trial) inspect(disk *memfs.Disk, p promise, losses ...string) error {
	if err := checkHome(t.With(disk), p); err != nil {
		return err
	}
	if p.unprotected || !t.tiered() {
		losses = []string{"no node"}
	}
	for _, host := range losses {
		next := t.on(disk.Clone(), p)
		next.Disk.Wipe(host)
		if err := open(next); err != nil {
			return err
		}
		err := restore(next)
		next.job.Kill()
		if err != nil {
			return fmt.Errorf("with %s lost: %w", host, err)
		}
	}
	return nil
}

// checkHome returns an error unless each committed checkpoint is whole, but for the one that
// was damaged on purpose, and the one that was flushed or a later one is among them.
func checkHome(c *simjob.Cluster, p promise) error {
	if err := c.VerifyHome(p.damaged); err != nil {
		return err
	}
	newest := 0
	for _, dir := range c.Shell().Glob(simjob.Dir, "ckpt-*[0-9]") {
		m, _, err := directory.ReadManifest(c.Shell(), dir)
		c.Must(err)
		newest = max(newest, m.Step)
	}
	if newest < p.flushed {
		return fmt.Errorf("step %d was flushed, but the main directory has step %d", p.flushed, newest)
	}
	return nil
}

// resume does what a program does after a fault: it gets its state back if it has none, and
// saves. That must work, and leave no debris.
func (t *trial) resume() {
	if t.job == nil {
		t.play(open)
	}
	if !t.restored {
		t.play(restore)
	}
	t.play(save, shut)
	o, committed, local := t.spec.Options, 0, 0
	for name := range strings.FieldsSeq(t.Listing()) {
		switch path.Ext(name) {
		case "":
			committed++
		case ".local":
			local++
		case ".loads": // of a checkpoint that the job was killed on
		default:
			t.T.Fatalf("debris is left: %s", t.Listing())
		}
	}
	// A damaged checkpoint stays a while, and so does one that shares no file with the newest.
	if committed > o.Keep+min(t.promise.damaged, 1)+int(o.Incremental/setup.On) || local > 1+strings.Count(o.LocalDir, ":") {
		t.T.Fatalf("too many checkpoints are left: %s", t.Listing())
	}
	t.checkNodes()
}

// checkNodes ends the test if a node holds anything but the pieces of listed checkpoints.
func (t *trial) checkNodes() {
	store := directory.Store{FS: t.Shell(), Dir: simjob.Dir}
	identity, err := store.Identity()
	entries, listErr := store.Restorable()
	t.Must(errors.Join(err, listErr))
	var listed []string
	for _, e := range entries {
		if m, _, err := store.Manifest(e); err == nil && e.State == directory.Local {
			listed = append(listed, fmt.Sprintf("-%s/%08d-%x", identity, e.Sequence, format.Checksum([]byte(m.Attempt))))
		}
	}
	for _, host := range t.spec.Hosts {
		shell := t.Disk.Shell(host)
		for _, dir := range append(shell.Glob("/fast/*/*"), shell.Glob("/slow/*/*")...) {
			if !slices.ContainsFunc(listed, func(s string) bool { return strings.HasSuffix(dir, s) }) || len(shell.Glob(dir, "*.new")) > 0 {
				t.T.Fatalf("debris is left on %s: %s with %v, beside %v", host, dir, shell.Glob(dir, "*"), listed)
			}
		}
	}
}
