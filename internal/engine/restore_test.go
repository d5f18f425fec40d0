package engine_test

import (
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/setup"
	"github.com/ckpt-go/ckpt/internal/testing/faultfs"
	"github.com/ckpt-go/ckpt/internal/testing/simjob"
	"github.com/ckpt-go/ckpt/internal/testing/simteam"
	"github.com/ckpt-go/ckpt/internal/vars"
	"github.com/ckpt-go/ckpt/internal/vars/govar"
	"github.com/ckpt-go/ckpt/layout"
)

// afterJob returns a cluster on which a job has saved the steps, and then died.
func afterJob(t *testing.T, spec simjob.Spec, steps ...int) *simjob.Cluster {
	c := simjob.NewCluster(t, *seed)
	j := c.Open(spec)
	saveSteps(j, steps...)
	wantRestore(j, steps[len(steps)-1]) // which waits for the flushes
	j.Must(j.Wait())
	j.Kill()
	return c
}

// offered restores with a program that answers for each step, on rank 1. It returns the
// steps that were offered.
func offered(j *simjob.Job, answer func(step int) error) (steps []int, _ error) {
	err := j.Do(func(r *simjob.Rank) error {
		_, err := r.Engine.Restore(func(c *vars.Reader) error {
			if r.ID != 1 {
				return nil
			}
			steps = append(steps, c.Manifest.Step)
			return answer(c.Manifest.Step)
		})
		return err
	})
	return steps, err
}

func TestRestoreFallsBackPastDamageAndMarksIt(t *testing.T) {
	spec := simjob.Spec{Options: setup.Options{Keep: 3}}
	c := afterJob(t, spec, 10, 20, 30)
	flipIn(c, simjob.Dir, "ckpt-00000003")
	c.Must(c.Shell().RemoveAll(simjob.Dir + "/ckpt-00000002/manifest.json"))
	spec.Hosts = simteam.Nodes(1, 3, 1)
	j := c.Open(spec)
	wantRestore(j, 10)
	wantLog(j, "passing over")
	if r, marks := j.Reports()[0], c.Shell().Glob(simjob.Dir, "*", "damaged.txt"); r.Skipped != 2 || len(marks) != 2 {
		t.Errorf("the report is %+v, and the marks are %v", r, marks)
	}
	// A program that does not read the damaged variable is not given a marked checkpoint.
	if steps, err := offered(j, func(int) error { return nil }); err != nil || !slices.Equal(steps, []int{10}) {
		t.Errorf("offered %v: %v", steps, err)
	}
	flipIn(c, simjob.Dir, "ckpt-00000003") // the fault has passed
	wantRestore(j, 30)
	if marks := c.Shell().Glob(simjob.Dir, "ckpt-00000003", "damaged.txt"); len(marks) > 0 {
		t.Error("the mark stays on a checkpoint that has proved whole")
	}
}

func TestOnlyAStoreThatNeverHadACheckpointIsAFreshStart(t *testing.T) {
	restore := func(c *simjob.Cluster, opts setup.Options) error {
		j := c.Open(simjob.Spec{Options: opts})
		_, err := j.Restore()
		c.Must(j.Close())
		return err
	}
	empty := simjob.NewCluster(t, *seed)
	wantError(t, restore(empty, setup.Options{ReadOnly: true}), errs.ErrNoCheckpoint, "no such file")
	wantError(t, restore(empty, setup.Options{}), errs.ErrNoCheckpoint)
	wantError(t, restore(empty, setup.Options{}), errs.ErrNoCheckpoint)

	c := afterJob(t, simjob.Spec{}, 1)
	flipIn(c, simjob.Dir, "ckpt-00000001")
	wantError(t, restore(c, setup.Options{Fresh: true}), errs.ErrCorrupt, "no checkpoint is usable")
	c.Must(c.Shell().RemoveAll(simjob.Dir + "/ckpt-00000001"))
	wantError(t, restore(c, setup.Options{}), errs.ErrCorrupt, "have been removed")
	wantError(t, restore(c, setup.Options{Fresh: true}), errs.ErrNoCheckpoint)

	c = afterJob(t, simjob.Spec{Options: setup.Options{LocalDir: simjob.Fast, FlushEvery: setup.Never}}, 1)
	wantError(t, restore(c, setup.Options{}), errs.ErrCorrupt, "CKPT_LOCAL_DIR is not set")
}

func TestErrorThatMayPassNeverLeadsToAnOlderCheckpoint(t *testing.T) {
	for local, ops := range map[string][]string{
		"none":  {`2 read .*00002/.*dat`, `0 open .*00002/manifest`, `0 open .*00002/damaged`, `0 readdir`},
		"/fast": {`2 read .*00002-.*dat`, `2 readdir .*00002-`, `0 open .*2\.local`},
	} {
		var faults trap
		spec := simjob.Spec{Hook: faults.hook, Options: setup.Options{LocalDir: local, LocalKeep: 2, FlushEvery: setup.Never}}
		c := afterJob(t, spec, 1, 2)
		j := c.Open(spec)
		for _, op := range ops {
			faults.fail(op, syscall.EIO)
			_, err := j.Restore()
			wantError(t, err, syscall.EIO)
			faults.clear()
			if marks := c.Shell().Glob(simjob.Dir, "*", "damaged.txt"); errors.Is(err, errs.ErrCorrupt) || len(marks) > 0 {
				t.Fatalf("%s is taken for damage: %v, %v", op, err, marks)
			}
			wantError(t, j.Save(3), errs.ErrExists)
		}
		wantRestore(j, 2)
	}
}

func TestProgramChoosesAmongCheckpoints(t *testing.T) {
	spec := simjob.Spec{Options: setup.Options{LocalDir: simjob.Fast, Keep: 3, LocalKeep: 2}}
	c := afterJob(t, spec, 10, 20, 30)
	j := c.Open(spec)
	steps, err := offered(j, func(int) error { return errs.ErrSkip })
	wantError(t, err, errs.ErrSkip, "no checkpoint is usable")
	if !slices.Equal(steps, []int{30, 20, 10}) {
		t.Errorf("offered %v, want each step once", steps)
	}
	if marks := c.Shell().Glob(simjob.Dir, "*", "damaged.txt"); len(marks) > 0 {
		t.Errorf("%v are marked for being skipped", marks)
	}
	// The program's own error ends the restore, whatever it matches.
	for _, own := range []error{errs.ErrCorrupt, errs.ErrNoCheckpoint} {
		steps, err = offered(j, func(int) error { return own })
		if err == nil || errors.Is(err, errs.ErrNoCheckpoint) || !slices.Equal(steps, []int{30}) {
			t.Errorf("offered %v: %v", steps, err)
		}
	}
	if marks := c.Shell().Glob(simjob.Dir, "*", "damaged.txt"); len(marks) > 0 {
		t.Errorf("%v are marked", marks)
	}
	if step, err := c.Peek(simjob.Spec{Options: setup.Options{RestoreStep: new(20)}}); step != 20 {
		t.Errorf("restored step %d: %v", step, err)
	}
	_, err = c.Peek(simjob.Spec{Options: setup.Options{RestoreStep: new(25)}})
	wantError(t, err, errs.ErrMismatch, "[10 20 30]")
}

func TestRestoreTakesTheFastestCopyThatIsWhole(t *testing.T) {
	spec := simjob.Spec{Options: setup.Options{LocalDir: simjob.Fast}}
	for _, spoil := range []func(*simjob.Cluster){
		func(c *simjob.Cluster) { c.Disk.Wipe("n2") },
		func(c *simjob.Cluster) { flipIn(c, "/fast/*/00000002-*") },
	} {
		c := afterJob(t, spec, 1, 2)
		j := c.Open(spec)
		wantRestore(j, 2)
		spoil(c)
		wantRestore(j, 2)
		wantLog(j, "taking the flushed copy")
		if r := j.Reports(); r[0].Tier != simjob.Fast || r[1].Tier != "main" || r[1].Skipped != 0 {
			t.Errorf("the reports are %+v", r)
		}
	}
}

func TestRestoreFromATierReadsItsDataOnce(t *testing.T) {
	for _, scheme := range []string{"none", "partner", "xor"} {
		var read atomic.Int64
		spec := simjob.Spec{Hosts: simteam.Nodes(2, 1, 1), Cells: 100_000, Options: setup.Options{LocalDir: "/fast:/slow", Redundancy: scheme, FlushEvery: setup.Never}}
		c := afterJob(t, spec, 1)
		spec.Hook = func(_ int, op *faultfs.Op, run func() error) error {
			err := run()
			if op.Kind == faultfs.Read && strings.HasSuffix(op.Path, ".dat") {
				read.Add(int64(len(op.Data)))
			}
			return err
		}
		j := c.Open(spec)
		wantRestore(j, 1)
		if stored := j.Reports()[0].Stored; read.Load() < stored || read.Load() > stored+stored/20 {
			t.Errorf("%s: read %d bytes to restore %d", scheme, read.Load(), stored)
		}
	}
}

func TestCheckpointThatLacksItsRedundancyIsFlushedAtOnce(t *testing.T) {
	spec := simjob.Spec{Hosts: simteam.Nodes(1, 1, 1), Options: setup.Options{LocalDir: simjob.Fast, Redundancy: "xor", FlushEvery: setup.Never}}
	c := afterJob(t, spec, 1)
	spec.Hosts = simteam.Nodes(1, 2)
	wantRestore(c.Open(spec), 1)
	wantPeek(c, 1)
}

func TestReaderFollowsAWriterThatPrunesUnderIt(t *testing.T) {
	c := simjob.NewCluster(t, *seed)
	writer := c.Open(simjob.Spec{Options: setup.Options{Keep: 1}})
	saveSteps(writer, 1)
	var disk trap
	reader := c.Open(simjob.Spec{Hook: disk.hook, Options: setup.Options{ReadOnly: true}})
	var once sync.Once
	disk.set(`open .*00001/.*dat`, func(run func() error) error {
		once.Do(func() { saveSteps(writer, 2) })
		return run()
	})
	wantRestore(reader, 2)
}

func TestGuardBreaksALoopOfRestarts(t *testing.T) {
	for name, c := range map[string]struct {
		local string
		wipe  bool
	}{"in the home": {"none", false}, "in a tier": {simjob.Fast, false}, "in a flushed copy": {simjob.Fast, true}} {
		t.Run(name, func(t *testing.T) {
			spec := simjob.Spec{Options: setup.Options{LocalDir: c.local}}
			cluster := afterJob(t, spec, 10, 20)
			if c.wipe {
				cluster.Disk.Wipe("n1")
			}
			spec.Options.MaxCrashes = 2
			launch := func(want int) *simjob.Job {
				t.Helper()
				j := cluster.Open(spec)
				wantRestore(j, want)
				return j
			}
			launch(20).Kill()
			cluster.Must(launch(20).Close()) // which starts the count anew
			launch(20).Kill()
			j := launch(20)
			j.Sim.Kill(1) // to the guard, the death of any rank is a crash
			wantError(t, j.Close(), simteam.ErrRankFailed)
			j = launch(10)
			wantLog(j, "remove "+simjob.Dir+"/ckpt-00000002.suspect")
			saveSteps(j, 11)
			if counts := cluster.Shell().Glob(simjob.Dir, "*.loads"); len(counts) > 0 {
				t.Errorf("%v stay after a save", counts)
			}
		})
	}
}

func TestFullDiskDoesNotPreventARestore(t *testing.T) {
	spec := simjob.Spec{Options: setup.Options{MaxCrashes: 2}}
	c := afterJob(t, simjob.Spec{}, 1, 2)
	flipIn(c, simjob.Dir, "ckpt-00000002")
	var faults trap
	faults.fail(`write|mkdir|create .*(loads|txt)`, syscall.ENOSPC)
	spec.Hook = faults.hook
	j := c.Open(spec)
	wantRestore(j, 1)
	wantLog(j, "cannot count this load")
	// The damage is remembered, though its mark did not fit.
	faults.clear()
	saveSteps(j, 3)
	wantListing(c, "1 2 3")
}

func TestGuardWorksThoughItCannotCreateItsRecord(t *testing.T) {
	var faults trap
	faults.fail(`create .*suspect`, syscall.EDQUOT)
	c := afterJob(t, simjob.Spec{}, 1, 2)
	for _, want := range []int{2, 1} {
		j := c.Open(simjob.Spec{Hook: faults.hook, Options: setup.Options{MaxCrashes: 1}})
		wantRestore(j, want)
		j.Kill()
	}
}

// An Optional variable that is too large to back up is read only once its checkpoint has been
// verified. If that read fails after all, no checkpoint that lacks the variable may follow.
func TestReadThatCannotBeUndoneEndsTheRestore(t *testing.T) {
	const cells = 3 << 20
	large := slices.Repeat([]uint64{2}, cells)
	state := []vars.Var{govar.Array("large", large, []int{cells}, layout.Whole([]int{cells})).Optional()}
	c, spec := simjob.NewCluster(t, *seed), simjob.Spec{Hosts: []string{"n1"}, Options: setup.Options{LocalDir: simjob.Fast, Compress: setup.CompressNone}}
	j := c.Open(spec)
	c.Must(errors.Join(j.Save(1), j.Flush(), j.Do(func(r *simjob.Rank) error { return r.Engine.Save(2, state) }), j.Close()))
	flipIn(c, simjob.Dir, "ckpt-00000002")
	var read atomic.Int64
	spec.Hook = func(_ int, op *faultfs.Op, run func() error) error {
		if op.Kind == faultfs.Read && strings.HasPrefix(op.Path, simjob.Fast) && read.Add(int64(len(op.Data))) > 8*cells*3/2 {
			return syscall.EIO
		}
		return run()
	}
	wantError(t, c.Open(spec).Do(func(r *simjob.Rank) error {
		_, err := r.Engine.Restore(func(c *vars.Reader) error { return c.Read(state) })
		return err
	}), errs.ErrMismatch, "input/output error")
}
